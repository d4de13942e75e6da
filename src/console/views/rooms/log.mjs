// A room's latest messages, and the replies that are still being written.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, path } from "../../lib/api.mjs";
import { useData } from "../../lib/data.mjs";
import { useEvents } from "../../lib/live.mjs";
import { isRoom } from "../../lib/team.mjs";

const PAGE = 60;
/** While a person follows the end, older messages are let go, so that a page left open stays light. */
const KEPT = 300;

/** The messages of both in order, from the last gap on. @param {MessageView[]} some @param {MessageView[]} more */
function join(some, more) {
  const all = [...new Map([...more, ...some].map((message) => [message.seq, message])).values()];
  all.sort((a, b) => a.seq - b.seq);
  return all.slice(Math.max(0, all.findLastIndex((message, at) => at > 0 && message.seq !== all[at - 1].seq + 1)));
}

/** @param {string} room @param {{current: boolean}} following */
export function useLog(room, following) {
  const [messages, setMessages] = useState(/** @type {MessageView[] | undefined} */ (undefined));
  const [drafts, setDrafts] = useState(/** @type {Record<string, {agentId: string, text: string}>} */ ({}));
  const [complete, setComplete] = useState(false);
  /** @type {Answered<MessageView[]>} */
  const latest = useData(path`/rooms/${room}/messages?limit=${PAGE}`);
  const newest = useRef(0);
  const add = (/** @type {MessageView[]} */ more) => {
    newest.current = Math.max(newest.current, more.at(-1)?.seq ?? 0);
    setMessages((old = []) => join(old, more).slice(following.current ? -KEPT : 0));
  };
  const withdraw = (/** @type {string} */ request) => setDrafts(({ [request]: _, ...others }) => others);
  useLayoutEffect(() => latest.data && add(latest.data), [latest.data]);

  useEvents((event) => {
    if (event.type === "ready") setDrafts({});
    else if (event.type === "request") withdraw(event.request.id);
    else if (event.type === "message" && isRoom(event.chat, room)) {
      const { message } = event;
      if (message.kind === "reply" && message.requestId) withdraw(message.requestId);
      // Past a gap, it comes with what was missed.
      if (messages && message.seq <= newest.current + 1) add([message]);
      else latest.reload();
    } else if (event.type === "delta" && isRoom(event.delta.chat, room)) {
      const { requestId, agentId, text } = event.delta;
      if (text === null) withdraw(requestId);
      else setDrafts((old) => ({ ...old, [requestId]: { agentId, text: (old[requestId]?.text ?? "") + text } }));
    }
  });

  const first = messages?.[0]?.seq ?? 1;
  const readEarlier = async () => {
    const earlier = await get(path`/rooms/${room}/messages?limit=${PAGE}&before=${first}`);
    // Retention may have taken the start.
    setComplete(earlier.length === 0);
    setMessages((old = []) => join(old, earlier));
  };
  return { answer: { ...latest, data: messages }, drafts, readEarlier: first > 1 && !complete ? readEarlier : null };
}
