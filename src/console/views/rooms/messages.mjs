// The lines of a conversation.
import { path } from "../../lib/api.mjs";
import { useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { isOpen, nameOf, useTeam } from "../../lib/team.mjs";
import { clock, longDay, moment, spent, t } from "../../lib/words.mjs";
import { AgentName, Avatar, initial } from "../../parts/agent.mjs";
import { Files } from "../../parts/files.mjs";
import { Markdown } from "../../parts/markdown.mjs";
import { State, toneOf, waitingFor } from "../../parts/state.mjs";
import { Elapsed, TaskAction, pageOf } from "../../parts/task.mjs";

/** The card stands for every notice of its task. `latest` is the last of them.
 * @param {{id: string, latest: MessageView}} props */
function Delegation({ id, latest }) {
  const { agents } = useTeam();
  /** @type {Answered<TaskView>} */
  const { data: task, error } = useData(path`/tasks/${id}`, (event) => event.type === "task" && event.task.id === id);
  if (!task) return html`<div class="aside notice ${error ? "" : "pending"}" aria-busy=${!error}>${latest.text}</div>`;
  const trouble = isOpen(task) && task.timeline.at(-1)?.kind === "retry" ? task.timeline.at(-1)?.note : null;
  const line = waitingFor(task.waitingOn) ?? trouble ?? task.report?.summary.slice(0, 300);
  return html`
    <article class="aside card delegation ${toneOf(task.state)}" aria-label=${t("Task {id}", { id })}>
      <header class="row">
        <strong><${AgentName} id=${task.agentId} /></strong>
        <a class="cover grow clip" href=${pageOf(task)}>${task.title}</a>
        ${task.report?.verdict && html`<${State} state=${task.report.verdict} />`}
        ${task.check?.passed && html`<${State} state="checked" />`}
        ${task.review?.approved && html`<${State} state="approved" />`}
        <${State} state=${task.state} />
      </header>
      ${line && html`<p class="clamp">${line}</p>`}
      <footer class="row muted">
        <span class="grow clip">
          <span class="id">${id}</span> · ${t("for {name}", { name: nameOf(agents, task.requesterId) })} · <${Elapsed} task=${task} />
          ${!isOpen(task) && ` · ${spent(task.usage)}`}
          ${task.project?.changes?.changed && ` · ${task.project.changes.branch}`}
        </span>
        <${TaskAction} task=${task} look="quiet small" />
      </footer>
      <${Files} files=${task.report?.artifacts ?? []} />
    </article>`;
}

/** @param {{sender: string, agent: boolean, meta: Children, children: Children}} props */
function Said({ sender, agent, meta, children }) {
  const { agents } = useTeam();
  return html`
    <article class="message">
      ${agent ? html`<${Avatar} id=${sender} />` : html`<span class="avatar person" aria-hidden="true">${initial(sender)}</span>`}
      <div class="grow">
        <header class="row"><strong class="clip">${agent ? nameOf(agents, sender) : sender}</strong>${meta}</header>
        ${children}
      </div>
    </article>`;
}

/** @param {{agentId: string, text: string}} props */
export const Draft = ({ agentId, text }) => html`
  <${Said} sender=${agentId} agent meta=${html`<span class="muted">${t("writing…")}</span>`}>
    <${Markdown} text=${text} />
  <//>`;

/** @param {{message: MessageView}} props */
function Message({ message: { kind, sender, at, text, files, requestId } }) {
  const body = html`<${Markdown} text=${text} /><${Files} files=${files} />`;
  if (kind === "notice") return html`<div class="aside notice" title=${moment(at)}>${body}</div>`;
  const meta = html`
    <time class="muted" datetime=${at} title=${moment(at)}>${clock(at)}</time>
    ${requestId && html`<a class="trace" href=${to("requests", requestId)}>${t("Timeline")}</a>`}`;
  return html`<${Said} sender=${sender} agent=${kind === "reply"} meta=${meta}>${body}<//>`;
}

/** @param {{messages: MessageView[]}} props */
export function Messages({ messages }) {
  const { approvals } = useTeam();
  const latest = new Map(messages.filter((message) => message.progress).map((message) => [message.taskId, message]));
  /** An open approval is shown with its buttons instead. @param {MessageView} message */
  const asks = ({ kind, text, requestId }) =>
    kind === "notice" && approvals.some((it) => it.requestId === requestId && new RegExp(`/(approve|answer) ${it.id}\\b`).test(text));
  const carded = new Set();
  let day = "";
  return messages.flatMap((message) => {
    const { seq, at, progress, taskId } = message;
    const task = progress ? taskId : null;
    if (carded.has(task) || asks(message)) return [];
    if (task) carded.add(task);
    const lines = longDay(at) === day ? [] : [html`<div class="day" key=${`day${seq}`}>${longDay(at)}</div>`];
    day = longDay(at);
    if (task) return [...lines, html`<${Delegation} key=${task} id=${task} latest=${latest.get(task)} />`];
    return [...lines, html`<${Message} key=${seq} message=${message} />`];
  });
}
