// Sends corrections in order. Each stays queued, even across a reload, until the server accepts or rejects it. Its
// idempotency key makes a retry safe, and identifies it for undo.

import { ServerUnavailableError, coalesceCalls, post, sleep } from "./api.js";
import { state, updateState, subscribe } from "./state.js";
import { loadValue, saveValue } from "./tab-storage.js";

const RETRY_DELAY_MS = 1000;
const STORED_KEYS = ["pendingCorrections", "undoStack", "correctionErrors"];

/** crypto.randomUUID is missing on a page that is served over plain HTTP to another machine. */
const createKey = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const isSameRequest = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * Queues `request`, the body for api/corrections, unless it repeats the last one in the queue.
 * `id` is the node that it concerns. `task` describes it in an error, and `summary` once it is saved.
 */
export function submitCorrection({ request, id, task, summary }) {
  const last = state.pendingCorrections.at(-1);
  if (last && !last.isUndo && last.scene === state.scene && isSameRequest(last.request, request)) return;
  enqueueCorrection({ key: createKey(), scene: state.scene, request, id, task, summary });
}

export const submitUndo = (correction) => enqueueCorrection({ ...correction, isUndo: true, task: "undo" });

function enqueueCorrection(correction) {
  updateState({ pendingCorrections: [...state.pendingCorrections, correction], correctionErrors: [] });
  sendPendingCorrections();
}

function sendCorrection({ key, scene, request, isUndo }) {
  const options = { parameters: { scene }, responseType: "text" };
  return isUndo
    ? post("corrections/undo", { key }, options)
    : post("corrections", request, { ...options, headers: { "idempotency-key": key } });
}

const sendPendingCorrections = coalesceCalls(async () => {
  while (state.pendingCorrections.length) {
    const [correction] = state.pendingCorrections;
    const error = await sendCorrection(correction).then(
      () => null,
      (error) => error,
    );
    if (error instanceof ServerUnavailableError) await sleep(RETRY_DELAY_MS);
    else completeCorrection(correction, error);
  }
});

function completeCorrection(correction, error) {
  const undoStack = state.undoStack.filter(({ key }) => key !== correction.key);
  updateState({
    pendingCorrections: state.pendingCorrections.slice(1),
    undoStack: error || correction.isUndo ? undoStack : [...undoStack, correction],
    ...(error
      ? { correctionErrors: [...state.correctionErrors, `Could not ${correction.task}: ${error.message}`] }
      : { savedCorrection: correction }),
  });
}

export function resumeCorrections() {
  updateState(Object.fromEntries(STORED_KEYS.map((key) => [key, loadValue(key, [])])));
  subscribe(STORED_KEYS, () => STORED_KEYS.forEach((key) => saveValue(key, state[key])));
  sendPendingCorrections();
}
