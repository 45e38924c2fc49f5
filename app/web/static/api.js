// HTTP client for the server's API. Every request is scoped to the open scene.

import { state, updateState } from "./state.js";

const REQUEST_TIMEOUT_MS = 120_000; // without it, a lost request would block its panel indefinitely

/** The server or Neo4j is unreachable. Retry when `state.reconnectCount` increases. */
export class ServerUnavailableError extends Error {}

export function buildApiUrl(path, parameters = {}) {
  const definedEntries = Object.entries({ scene: state.scene, ...parameters }).filter(([, value]) => value != null);
  return `api/${path}?${new URLSearchParams(definedEntries)}`;
}

function reportUnavailable(message) {
  updateState({ connectionError: message });
  return new ServerUnavailableError(message);
}

async function sendRequest(
  url,
  { responseType = "json", signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options },
) {
  const rethrowNetworkError = (error) => {
    throw error.name === "AbortError" ? error : reportUnavailable("The server does not answer");
  };
  const response = await fetch(url, { signal, ...options }).catch(rethrowNetworkError);
  if (response.ok) return response[responseType]().catch(rethrowNetworkError);
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw response.status > 500 ? reportUnavailable(error) : new Error(error);
}

export const get = (path, parameters, options = {}) => sendRequest(buildApiUrl(path, parameters), options);

export const upload = (path, body, parameters) => sendRequest(buildApiUrl(path, parameters), { method: "POST", body });

export function post(path, value, { parameters, headers, ...options } = {}) {
  return sendRequest(buildApiUrl(path, parameters), {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(value),
    ...options,
  });
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns the timeline's time in Unix seconds, or null for the present. */
export const getQueryTime = () => (state.at === null ? null : state.at / 1000);

/** Serializes calls to `task`. Calls made during a run coalesce into one more run, so the last result is current. */
export function coalesceCalls(task) {
  let isRunning = false;
  let isPending = false;
  return async () => {
    isPending = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isPending) {
        isPending = false;
        await task();
      }
    } finally {
      isRunning = false;
    }
  };
}
