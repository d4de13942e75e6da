// A room: the conversation, with the team at work beside it.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { path, send } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { lastRoom } from "../../lib/settings.mjs";
import { isRoom, nameOf, useTeam } from "../../lib/team.mjs";
import { compact, t } from "../../lib/words.mjs";
import { Avatar, stateOf } from "../../parts/agent.mjs";
import { Approvals } from "../../parts/approval.mjs";
import { Action } from "../../parts/controls.mjs";
import { Icon } from "../../parts/icon.mjs";
import { Empty, loaded } from "../../parts/layout.mjs";
import { toneOf, wordFor } from "../../parts/state.mjs";
import { Composer } from "./composer.mjs";
import { RoomList, markSeen } from "./list.mjs";
import { useLog } from "./log.mjs";
import { Draft, Messages } from "./messages.mjs";

/** Keeps the end in view while the person is there, and their place when earlier messages come in above. */
function useFollowing() {
  const scroller = useRef(/** @type {HTMLElement | null} */ (null));
  const following = useRef(true);
  const [away, setAway] = useState(false);
  const lastTop = useRef(0);
  const follow = () => {
    following.current = true;
    setAway(false);
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  };
  const onScroll = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget: it }) => {
    // Content that grows also moves the end away, so only a move upwards counts as leaving it.
    if (it.scrollHeight - it.scrollTop - it.clientHeight < 24) following.current = true;
    else if (it.scrollTop < lastTop.current) following.current = false;
    lastTop.current = it.scrollTop;
    setAway(!following.current);
  };
  /** @param {() => Promise<void>} prepend */
  const keepingPlace = async (prepend) => {
    const it = scroller.current;
    if (!it) return;
    following.current = false;
    const fromEnd = it.scrollHeight - it.scrollTop;
    await prepend();
    requestAnimationFrame(() => it.scrollTo(0, it.scrollHeight - fromEnd));
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => following.current && follow());
    for (const element of [scroller.current, scroller.current?.firstElementChild]) if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return { scroller, following, away, follow, onScroll, keepingPlace };
}

/** @param {{room: string}} props */
function Working({ room }) {
  const { agents } = useTeam();
  /** @type {Answered<RequestView[]>} */
  const { data = [] } = useData(path`/requests?room=${room}&limit=3`, on("message", "request"));
  return data.map(({ id, agentId, title }) => html`
    <div class="row working" key=${id}>
      <i class="dot busy" />
      <a class="bare grow clip" href=${to("requests", id)}>
        ${t("{name} is working on “{title}”", { name: nameOf(agents, agentId), title })}
      </a>
      <${Action} look="quiet small" run=${() => send(path`/requests/${id}/cancel`)}>${t("Stop")}<//>
    </div>`);
}

function Roster() {
  const { agents, open } = useTeam();
  return html`
    <aside class="roster" aria-label=${t("Team")}>
      <h2>${t("Team")}</h2>
      ${agents.map((agent) => {
        const [state, own] = [stateOf(agent, open), open.filter((task) => task.agentId === agent.id)];
        const task = own.find((task) => task.state === "running") ?? own[0];
        return html`
          <a class="bare row" key=${agent.id} href=${to("agents", agent.id)}>
            <span class="presence"><${Avatar} id=${agent.id} /><i class="dot ${toneOf(state)}" /></span>
            <span class="grow">
              <strong class="clip">${agent.name}</strong><span class="muted clip">${task?.title ?? wordFor(state)}</span>
            </span>
            ${agent.today.tokens > 0 && html`
              <span class="muted" title=${t("Tokens today")}>${compact(agent.today.tokens)}</span>`}
          </a>`;
      })}
    </aside>`;
}

/** @param {{room: string}} props */
export function Room({ room }) {
  const { scroller, following, away, follow, onScroll, keepingPlace } = useFollowing();
  const { answer, drafts, readEarlier } = useLog(room, following);
  const last = answer.data?.at(-1)?.seq;
  useEffect(() => lastRoom.set(room), [room]);
  useEffect(() => void (last && markSeen(room, last)), [room, last]);
  const welcome = html`
    <${Empty} icon="rooms" title=${t("Ask the team for something")}>
      ${t("The coordinator hands out the work and checks it. Start with @ to ask one agent, or with / for commands.")}
    <//>`;
  return html`
    <div class="room">
      <div class="conversation">
        <header class="room-head">
          <h1 class="clip"><span class="hash">#</span> ${room}</h1><${RoomList} current=${room} />
        </header>
        <div class="scroller" ref=${scroller} onScroll=${onScroll} tabindex="0" role="log" aria-label=${t("Messages")}>
          <div class="messages">
            ${readEarlier && html`<${Action} look="more" run=${() => keepingPlace(readEarlier)}>${t("Show earlier")}<//>`}
            ${loaded(answer, (messages) => (messages.length ? html`<${Messages} messages=${messages} />` : welcome))}
            <div aria-hidden="true">
              ${Object.entries(drafts).map(([id, draft]) => html`<${Draft} key=${id} ...${draft} />`)}
            </div>
            <div class="aside stack">
              <${Approvals} where=${(/** @type {ApprovalView} */ it) => isRoom(it.chat, room)} />
            </div>
          </div>
        </div>
        <div class="dock">
          ${away && html`<button class="button jump" onClick=${follow}><${Icon} name="down" />${t("Latest")}</button>`}
          <${Working} room=${room} />
          <${Composer} room=${room} onSend=${follow} />
        </div>
      </div>
      <${Roster} />
    </div>`;
}
