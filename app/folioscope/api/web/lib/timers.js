// Timers that an AbortSignal cancels when the user leaves the view.

const DEBOUNCE_MS = 250;

export function sleep(seconds, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const onAbort = () => reject(signal.reason);
    signal.addEventListener("abort", onAbort, { once: true });
    setTimeout(() => resolve(signal.removeEventListener("abort", onAbort)), seconds * 1000);
  });
}

/** Calls `refresh` every second while `isNeeded()`. An error goes to `onError` and delays the next call. */
export function startPolling(signal, isNeeded, refresh, onError) {
  async function tick() {
    if (signal.aborted) return;
    let delayS = 1;
    try {
      if (!document.hidden && isNeeded()) await refresh();
    } catch (error) {
      if (!signal.aborted) onError(error);
      delayS = 5;
    }
    setTimeout(tick, delayS * 1000);
  }
  setTimeout(tick, 1000);
}

/** Returns a function that calls `callback` once it has not been called for `delayMs`. */
export function debounce(callback, delayMs = DEBOUNCE_MS) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(callback, delayMs);
  };
}
