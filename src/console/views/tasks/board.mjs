// Every open task and the latest ended ones, by state.
import { useState } from "preact/hooks";
import { path } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { isOpen, useTeam } from "../../lib/team.mjs";
import { t } from "../../lib/words.mjs";
import { Approvals } from "../../parts/approval.mjs";
import { usePaging } from "../../parts/controls.mjs";
import { Empty, Page, Tabs, loaded } from "../../parts/layout.mjs";
import { TaskCard } from "../../parts/task.mjs";

const PAGE = 60;

/** @type {[title: Phrase, tone: Tone, empty: Phrase, states: TaskState[]][]} */
const COLUMNS = [
  ["In progress", "busy", "Nothing is running.", ["queued", "running"]],
  ["Waiting", "wait", "Nothing is waiting.", ["waiting"]],
  ["Needs attention", "bad", "Nothing went wrong.", ["needs_input", "out_of_scope", "failed", "timed_out"]],
  ["Done", "good", "Nothing has ended.", ["completed", "cancelled"]],
];

/** @param {{current: string}} props */
export const TaskTabs = ({ current }) => html`
  <${Tabs} current=${to(current)} tabs=${[[to("tasks"), t("Board")], [to("requests"), t("Requests")]]} />`;

export const NoWork = () => html`
  <${Empty} icon="tasks" title=${t("No work yet")}>
    ${t("What you ask for shows here, with every task that it leads to.")} <a href=${to("rooms")}>${t("Go to a room")}</a>
  <//>`;

/** @param {{tasks: TaskView[]}} props */
const Columns = ({ tasks }) => html`
  <div class="board">
    ${COLUMNS.map(([title, tone, empty, states]) => {
      const here = tasks.filter((task) => states.includes(task.state));
      return html`
        <section aria-label=${t(title)}>
          <h2 class="row"><i class="dot still ${tone}" />${t(title)}<span class="muted">${here.length}</span></h2>
          ${here.map((task) => html`<${TaskCard} key=${task.id} task=${task} />`)}
          ${!here.length && html`<p class="vacant">${t(empty)}</p>`}
        </section>`;
    })}
  </div>`;

export function Board() {
  const { agents, open } = useTeam();
  const { limit, more } = usePaging(PAGE);
  const [search, setSearch] = useState("");
  const [agent, setAgent] = useState("");
  /** @type {Answered<TaskView[]>} */
  const latest = useData(path`/tasks?limit=${limit}`, on("task"));
  const wanted = (/** @type {TaskView} */ task) =>
    (!agent || task.agentId === agent) && `${task.id} ${task.title} ${task.task}`.toLowerCase().includes(search.toLowerCase());
  /** An open task may be older than the page. @param {TaskView[]} tasks */
  const withOpen = (tasks) => {
    const listed = new Set(tasks.map((task) => task.id));
    return [...tasks, ...open.filter((task) => isOpen(task) && !listed.has(task.id))];
  };
  /** @typedef {{currentTarget: {value: string}}} Change */
  const filters = html`
    <input type="search" data-entry aria-label=${t("Filter tasks")} placeholder=${t("Filter tasks")}
      onInput=${(/** @type {Change} */ event) => setSearch(event.currentTarget.value)} />
    <select aria-label=${t("Agent")} onChange=${(/** @type {Change} */ event) => setAgent(event.currentTarget.value)}>
      <option value="">${t("All agents")}</option>
      ${agents.map(({ id, name }) => html`<option value=${id}>${name}</option>`)}
    </select>`;
  return html`
    <${Page} title=${t("Tasks")} actions=${filters} tabs=${html`<${TaskTabs} current="tasks" />`}>
      <div class="tiles roomy"><${Approvals} /></div>
      ${loaded(latest, (tasks) => (tasks.length ? html`
        <${Columns} tasks=${withOpen(tasks).filter(wanted)} />
        ${more(tasks)}`
        : html`<${NoWork} />`))}
    <//>`;
}
