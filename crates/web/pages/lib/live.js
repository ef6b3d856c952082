// Hearing that something has changed. EventSource cannot send a token, so the stream is read with fetch.

import { hasToken, send } from "./api.js";

const RETRY_MS = 2000;

/**
 * A hidden tab follows nothing: it would cost the master work, and the browser one of its few connections.
 * @param {() => void} onChange
 * @param {(isLive: boolean) => void} onState
 */
export async function follow(onChange, onState) {
  for (;;) {
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    if (!document.hidden && hasToken()) {
      await listen(hidden.signal, () => (onState(true), onChange())).catch(() => {});
      onState(false);
      onChange();
    }
    await new Promise((resolve) => {
      setTimeout(resolve, RETRY_MS);
      hidden.signal.addEventListener("abort", resolve);
    });
    hidden.abort();
  }
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} onEvents
 */
async function listen(signal, onEvents) {
  const reader = (await send("events", { signal })).body?.getReader();
  while (reader && !(await reader.read()).done) onEvents();
}
