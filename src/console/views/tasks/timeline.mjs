// Who worked when, for one request.
import { useNow } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { isOpen } from "../../lib/team.mjs";
import { duration, spent, t } from "../../lib/words.mjs";
import { AgentName } from "../../parts/agent.mjs";
import { State, wordFor } from "../../parts/state.mjs";
import { pageOf } from "../../parts/task.mjs";

const PHASES = ["running", "waiting", "queued"];
const EVENTS = ["retry", "restart"];

/** @typedef {{kind: string, from: number, to: number}} Span */

/** @param {TaskView} task @param {number} now @returns {Span[]} */
function spansOf(task, now) {
  const marks = [{ kind: "queued", at: task.createdAt }, ...task.timeline.filter((mark) => PHASES.includes(mark.kind))];
  const end = task.endedAt ? Date.parse(task.endedAt) : now;
  return marks.map(({ kind, at }, index) => ({
    kind,
    from: Date.parse(at),
    to: index + 1 < marks.length ? Date.parse(marks[index + 1].at) : end,
  }));
}

/** The agent that was asked works whenever none of the tasks that it waits for is open.
 * @param {RequestTree} request @param {number} end @returns {Span[]} */
function ownSpans(request, end) {
  const spans = [];
  let at = Date.parse(request.createdAt);
  for (const task of request.tasks.filter((task) => !task.parentId && !task.detached)) {
    const [from, to] = [Math.max(at, Date.parse(task.createdAt)), Math.min(end, task.endedAt ? Date.parse(task.endedAt) : end)];
    if (to <= from) continue;
    spans.push({ kind: "running", from: at, to: from }, { kind: "waiting", from, to });
    at = to;
  }
  return [...spans, { kind: "running", from: at, to: end }];
}

/** Each task after its parent. @param {TaskView[]} tasks @param {string | null} parent @param {number} depth
 * @returns {[TaskView, number][]} */
function inTreeOrder(tasks, parent, depth) {
  const children = tasks.filter((task) => task.parentId === parent);
  return children.flatMap((task) => [[task, depth], ...inTreeOrder(tasks, task.id, depth + 1)]);
}

/** @param {{request: RequestTree}} props */
export function Timeline({ request }) {
  const { tasks, endedAt } = request;
  const live = !endedAt || tasks.some(isOpen);
  const now = useNow(live ? 500 : 0);
  const start = Date.parse(request.createdAt);
  const ends = [request, ...tasks].map((it) => (it.endedAt ? Date.parse(it.endedAt) : now));
  const length = Math.max(1, Math.max(...ends) - start);
  const share = (/** @type {number} */ ms) => `${(100 * ms) / length}%`;
  /** @param {Span[]} spans @param {MarkView[]} marks */
  const track = (spans, marks) => html`
    <div class="track">
      ${spans.filter(({ from, to }) => to > from).map(({ kind, from, to }) => html`
        <i class="span ${kind}" style=${{ left: share(from - start), width: share(to - from) }}
          title=${`${wordFor(kind)} · ${duration(to - from)}`} />`)}
      ${marks.filter((mark) => EVENTS.includes(mark.kind)).map(({ kind, at, note }) => html`
        <i class="pin ${kind}" role="img" style=${{ left: share(Date.parse(at) - start) }}
          title=${`${wordFor(kind)} ${note}`.trim()} />`)}
    </div>`;
  // A request that only starts a run gives no agent a turn of its own.
  const asksAgent = tasks[0]?.kind !== "run" || Date.parse(tasks[0].createdAt) > start;
  const own = request.usageByAgent.find((it) => it.agentId === request.agentId)?.usage;
  return html`
    <div class="card timeline">
      <div class="lane axis muted" aria-hidden="true">
        <div /><div class="ticks">${[0, 0.5, 1].map((part) => html`<span>${part ? duration(part * length) : "0"}</span>`)}</div><div />
      </div>
      ${asksAgent && html`
        <div class="lane">
          <div class="who">
            <strong><${AgentName} id=${request.agentId} /></strong>
            <a class="cover muted clip" href=${to("sessions", request.sessionKey)}>${t("Answers the chat")}</a>
          </div>
          ${track(ownSpans(request, ends[0]), [])}
          <div class="sum">
            <${State} state=${request.ending ?? "working"} /><span class="muted">${own && spent(own)}</span>
          </div>
        </div>`}
      ${inTreeOrder(tasks, null, asksAgent ? 1 : 0).map(([task, depth]) => html`
        <div class="lane" key=${task.id}>
          <div class="who ${depth ? "nested" : ""}" style=${{ "--depth": depth }}>
            <strong><${AgentName} id=${task.agentId} /></strong>
            <a class="cover muted clip" href=${pageOf(task)}><span class="id">${task.id}</span> ${task.title}</a>
          </div>
          ${track(spansOf(task, now), task.timeline)}
          <div class="sum"><${State} state=${task.state} /><span class="muted">${spent(task.usage)}</span></div>
        </div>`)}
      <div class="legend">
        ${PHASES.map((kind) => html`<span><i class="span ${kind}" />${wordFor(kind)}</span>`)}
        ${EVENTS.map((kind) => html`<span><i class="pin ${kind}" />${wordFor(kind)}</span>`)}
      </div>
    </div>`;
}
