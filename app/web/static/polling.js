// Synchronizes the state with the server by polling for the changes since the last received version.

import { get, coalesceCalls, sleep } from "./api.js";
import { applyDelta } from "./rows.js";
import { state, updateState, subscribe } from "./state.js";

const ROWS_POLL_MS = 500;
const SERVER_POLL_MS = 1000;
const RESPONSE_TIMEOUT_MS = 4000;
const BACKOFF_FACTOR = 4; // delay / duration of the last request: leaves CPU time to the robot

const reportError = (error) => updateState({ connectionError: error.message });
let version = null;
let trajectoryCursor = null;

async function pollRows() {
  if (state.scene === null) return;
  const lagTimer = setTimeout(updateState, RESPONSE_TIMEOUT_MS, { isLagging: true });
  const delta = await get("page/rows", { since: version }).finally(() => clearTimeout(lagTimer));
  const reconnectCount = state.reconnectCount + (state.connectionError ? 1 : 0);
  updateState({ connectionError: null, isLagging: false });
  if (delta.version !== version) {
    version = delta.version;
    applyDelta(delta);
  }
  updateState({ reconnectCount });
}

async function pollServer() {
  const { scenes, writable } = await get("page/server", {}, { signal: AbortSignal.timeout(RESPONSE_TIMEOUT_MS) });
  updateState({ writable });
  if (state.scene === null) updateState({ connectionError: null });
  if (JSON.stringify(scenes) !== JSON.stringify(state.scenes))
    updateState({ scenes, scene: state.scene ?? scenes[0] ?? null });
}

async function pollTrajectory() {
  for (let hasMore = true; hasMore;) {
    const delta = await get("page/traces", { since: trajectoryCursor });
    if (delta.whole || delta.stretches.length)
      updateState({ trajectorySegments: [...(delta.whole ? [] : state.trajectorySegments), ...delta.stretches] });
    ({ cursor: trajectoryCursor, more: hasMore } = delta);
  }
}

async function loadRoomPolygons() {
  updateState({ roomPolygons: await get("page/outlines") });
}

/** Returns a function that runs `task`, then waits between `minDelayMs` and `maxDelayMs` before the next run. */
export function throttle(task, minDelayMs = ROWS_POLL_MS, maxDelayMs = 20 * minDelayMs) {
  return coalesceCalls(async () => {
    const startTime = performance.now();
    await task().catch(reportError);
    await sleep(Math.min(Math.max(minDelayMs, BACKOFF_FACTOR * (performance.now() - startTime)), maxDelayMs));
  });
}

export async function pollForever(poll, minDelayMs) {
  const task = throttle(poll, minDelayMs, 3 * minDelayMs);
  while (true) {
    await (document.hidden ? sleep(minDelayMs) : task());
  }
}

export async function startPolling() {
  const refreshRoomPolygons = throttle(loadRoomPolygons);
  subscribe(
    ["rows", "reconnectCount"],
    throttle(() => pollTrajectory().then(() => void refreshRoomPolygons())),
  );
  await pollServer().catch(reportError);
  pollForever(pollRows, ROWS_POLL_MS);
  pollForever(pollServer, SERVER_POLL_MS);
}
