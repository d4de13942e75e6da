// Answers of the API that keep themselves up to date.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get } from "./api.mjs";
import { offline, useEvents } from "./live.mjs";

/** However busy the team is, a route is read again no more often than this. */
const PAUSE_MS = 250;
const RETRY_MS = 3000;

/** @param {LiveEvent["type"][]} types @returns {(event: LiveEvent) => boolean} */
export const on = (...types) => (event) => types.includes(event.type);

/** Reads a route; and again at each new connection, at each event that `outdates` it, and every `everyMs`. What was
 * read stays while a later read is under way or fails, unless the thing is gone. A read that got no answer is repeated.
 * @param {string} route @param {(event: LiveEvent) => boolean} [outdates] @returns {Answered<any>} */
export function useData(route, outdates, everyMs = 0) {
  const [state, setState] = useState(/** @type {{data?: unknown, error?: Error}} */ ({}));
  const reload = useRef(() => {});
  useLayoutEffect(() => {
    const over = new AbortController();
    let [reading, wanted] = [false, false];
    let retry = 0;
    const fail = (/** @type {Error & {status?: number}} */ error) => {
      if (over.signal.aborted) return;
      setState((old) => (error.status === 404 ? { error } : { ...old, error }));
      // Past 500, it is a proxy that answers. While the stream is down too, its next connection reads everything.
      if (!error.status || error.status > 500) retry = setTimeout(() => offline.value || reload.current(), RETRY_MS);
    };
    reload.current = async () => {
      wanted = true;
      if (reading) return;
      for (reading = true; wanted && !over.signal.aborted; ) {
        wanted = false;
        clearTimeout(retry);
        await get(route, over.signal).then((data) => setState({ data }), fail);
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      }
      reading = false;
    };
    reload.current();
    const timer = everyMs ? setInterval(reload.current, everyMs) : undefined;
    return () => {
      over.abort();
      clearInterval(timer);
      clearTimeout(retry);
    };
  }, [route, everyMs]);
  useEvents((event) => (event.type === "ready" || outdates?.(event)) && reload.current());
  return { ...state, reload: () => reload.current() };
}

/** Draws again every `ms`, unless that is 0, and gives the time. @param {number} ms */
export function useNow(ms) {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = ms ? setInterval(() => tick(Date.now()), ms) : undefined;
    return () => clearInterval(timer);
  }, [ms]);
  return Date.now();
}
