// A task in a list or a conversation, and what can be done with it.
import { path, send } from "../lib/api.mjs";
import { useNow } from "../lib/data.mjs";
import { html } from "../lib/html.mjs";
import { go, to } from "../lib/router.mjs";
import { isOpen } from "../lib/team.mjs";
import { compact, duration, t } from "../lib/words.mjs";
import { AgentName } from "./agent.mjs";
import { Action } from "./controls.mjs";
import { Ago } from "./layout.mjs";
import { State, waitingFor } from "./state.mjs";

/** @param {TaskView} task */
export const pageOf = (task) => to(task.kind === "run" ? "runs" : "tasks", task.id);

/** @param {{task: TaskView}} props */
export function Elapsed({ task }) {
  const now = useNow(isOpen(task) ? 1000 : 0);
  if (!task.startedAt) return "–";
  const seconds = Math.max(1, Math.floor((now - Date.parse(task.startedAt)) / 1000));
  return duration(isOpen(task) ? seconds * 1000 : task.durationMs);
}

/** With `follow`, a retry goes on to the new task. @param {{task: TaskView, look?: string, follow?: boolean}} props */
export function TaskAction({ task, look, follow }) {
  if (isOpen(task)) return html`
    <${Action} look=${look} run=${() => send(path`/tasks/${task.id}/cancel`)}>${t("Cancel")}<//>`;
  const retry = async () => {
    const again = await send(path`/tasks/${task.id}/retry`);
    if (follow) go("tasks", again.id);
  };
  return task.state !== "completed" && html`<${Action} look=${look} run=${retry}>${t("Retry")}<//>`;
}

/** @param {{task: TaskView}} props */
export const TaskCard = ({ task }) => html`
  <article class="card task" aria-label=${t("Task {id}", { id: task.id })}>
    <header class="row">
      <span class="grow"><${AgentName} id=${task.agentId} /></span><${State} state=${task.state} />
    </header>
    <a class="cover title clamp" href=${pageOf(task)}>${task.title}</a>
    ${task.waitingOn && html`<p class="muted clamp">${waitingFor(task.waitingOn)}</p>`}
    ${task.report && task.state !== "completed" && html`<p class="muted clamp">${task.report.summary.slice(0, 300)}</p>`}
    <footer class="row muted">
      <span class="grow clip">
        <span class="id">${task.id}</span> · ${isOpen(task) ? html`<${Elapsed} task=${task} />` : html`<${Ago} at=${task.endedAt} />`}
        ${task.usage.tokens > 0 && ` · ${t("{n} tokens", { n: compact(task.usage.tokens) })}`}
      </span>
      <${TaskAction} task=${task} look="quiet small" />
    </footer>
  </article>`;
