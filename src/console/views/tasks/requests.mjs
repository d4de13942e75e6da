// What people asked for, and the work below each request.
import { useState } from "preact/hooks";
import { path, send } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { chatName, compact, cost, count, duration, moment, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { Approvals } from "../../parts/approval.mjs";
import { Action, usePaging } from "../../parts/controls.mjs";
import { Files } from "../../parts/files.mjs";
import { Ago, Page, Section, Stats, Table, loaded } from "../../parts/layout.mjs";
import { Markdown } from "../../parts/markdown.mjs";
import { State } from "../../parts/state.mjs";
import { NoWork, TaskTabs } from "./board.mjs";
import { Timeline } from "./timeline.mjs";

const PAGE = 50;

/** @param {RequestView} request */
const took = ({ createdAt, endedAt }) => (endedAt ? duration(Date.parse(endedAt) - Date.parse(createdAt)) : "–");

/** @param {{chat: ChatView}} props */
const ChatLink = ({ chat }) =>
  chat.channel === "web" ? html`<a href=${to("rooms", chat.peer)}>${chatName(chat)}</a>` : html`<span>${chatName(chat)}</span>`;

/** @param {{requests: RequestView[]}} props */
export const RequestTable = ({ requests }) => html`
  <${Table} head=${[t("Request"), t("State"), t("Agent"), `>${t("Time")}`, `>${t("Tokens")}`, `>${t("Cost")}`]}
    rows=${requests.map((request) => [
      html`
        <a class="bare title clamp" href=${to("requests", request.id)}>${request.title || request.id}</a>
        <span class="muted">${request.sender} · ${chatName(request.chat)} · <${Ago} at=${request.createdAt} /></span>`,
      html`<${State} state=${request.ending ?? "working"} />`,
      html`<${AgentLink} id=${request.agentId} />`,
      took(request),
      compact(request.usage.tokens),
      cost(request.usage),
    ])} />`;

export function Requests() {
  const { limit, more } = usePaging(PAGE);
  /** @type {Answered<RequestView[]>} */
  const latest = useData(path`/requests?limit=${limit}`, on("request", "message"));
  return html`
    <${Page} title=${t("Tasks")} tabs=${html`<${TaskTabs} current="requests" />`}>
      ${loaded(latest, (requests) => (requests.length ? html`
        <${RequestTable} requests=${requests} />
        ${more(requests)}`
        : html`<${NoWork} />`))}
    <//>`;
}

/** @param {{id: string}} props */
export function Request({ id }) {
  const [live, setLive] = useState(false);
  // Retries and spending send no event.
  /** @type {Answered<RequestTree>} */
  const answer = useData(path`/requests/${id}`, on("task", "request"), live ? 2000 : 0);
  setLive(answer.data?.ending === null);
  return loaded(answer, (request) => html`
    <${Page} title=${request.title || id} back=${to("requests")}
      about=${html`
        <span class="id">${id}</span><span>${request.sender}</span><${ChatLink} chat=${request.chat} /><span>${moment(request.createdAt)}</span>`}
      actions=${!request.ending && html`<${Action} run=${() => send(path`/requests/${id}/cancel`)}>${t("Stop")}<//>`}>
      <${Approvals} where=${(/** @type {ApprovalView} */ it) => it.requestId === id} />
      <${Stats} stats=${[
        [t("Time"), took(request)],
        [t("Tasks"), count(request.tasks.length)],
        [t("Model calls"), count(request.usage.calls)],
        [t("Tokens"), compact(request.usage.tokens)],
        [t("Cost"), cost(request.usage)],
      ]} />
      <${Section} title=${t("Timeline")}><${Timeline} request=${request} /><//>
      ${request.answer && html`
        <${Section} title=${t("Answer")}>
          <div class="card padded"><${Markdown} text=${request.answer} /><${Files} files=${request.files} /></div>
        <//>`}
    <//>`);
}
