// The one stream of events. Each connection starts with `ready`, at which every view reads its data anew, so that
// nothing depends on having heard what happened meanwhile.
import { useLayoutEffect, useRef } from "preact/hooks";
import { request } from "./api.mjs";
import { Cell } from "./cell.mjs";

/** The service sends something at least every 15 seconds. */
const SILENCE_MS = 40_000;
const LONGEST_WAIT_MS = 3000;

export const offline = new Cell(false);
/** @type {Set<(event: LiveEvent) => void>} */
const listeners = new Set();

/** @param {(event: LiveEvent) => void} listener */
export function useEvents(listener) {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const call = (/** @type {LiveEvent} */ event) => latest.current(event);
    listeners.add(call);
    return () => void listeners.delete(call);
  }, []);
}

/** Reads one connection to its end. `EventSource` cannot send the token. @param {AbortSignal} stop */
async function listen(stop) {
  const silent = new AbortController();
  const watch = () => setTimeout(() => silent.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const response = await request("/events", { signal: AbortSignal.any([stop, silent.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      offline.set(false);
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        const event = JSON.parse(line.slice("data:".length));
        for (const listener of [...listeners]) listener(event);
      }
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/** @param {AbortSignal} stop */
async function stayConnected(stop) {
  for (let wait = 0; !stop.aborted; wait = offline.value ? Math.min(wait + 300, LONGEST_WAIT_MS) : 0) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    await listen(stop).catch(() => {});
    if (!stop.aborted) offline.set(true);
  }
}

/** Follows events until the function that it gives is called. A hidden tab lets go of its stream, because a browser
 * opens only six connections to a host, for all of its tabs together. */
export function connect() {
  let current = new AbortController();
  const follow = () => {
    current.abort();
    current = new AbortController();
    if (!document.hidden) stayConnected(current.signal);
  };
  follow();
  document.addEventListener("visibilitychange", follow);
  return () => {
    document.removeEventListener("visibilitychange", follow);
    current.abort();
  };
}
