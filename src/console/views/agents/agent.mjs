// One agent.
import { path } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { useTeam } from "../../lib/team.mjs";
import { compact, cost, count, duration, percent, spent, t } from "../../lib/words.mjs";
import { AgentLink, Avatar, stateOf } from "../../parts/agent.mjs";
import { Facts, Note, Page, Section, Stats, Tabs, loaded } from "../../parts/layout.mjs";
import { State, wordFor } from "../../parts/state.mjs";
import { TaskCard } from "../../parts/task.mjs";
import { Editor } from "./editor.mjs";
import { Prompt, Tools } from "./prompt.mjs";
import { Sessions } from "./sessions.mjs";

/** @param {string[]} ids */
const linked = (ids) => (ids.length ? html`<div class="row wrap">${ids.map((id) => html`<${AgentLink} id=${id} />`)}</div>` : t("Nobody"));

/** @param {{agent: AgentView}} props */
function Overview({ agent }) {
  const { agents, open } = useTeam();
  const { ended, byState, successRate, meanDurationMs } = agent.tasks;
  const tasks = open.filter((task) => task.agentId === agent.id);
  return html`
    ${agent.problem && html`<${Note} tone="bad">${agent.problem}<//>`}
    <${Stats} stats=${[
      [t("Tasks"), count(ended)],
      [t("Completed"), successRate === null ? "–" : percent(successRate)],
      [t("Mean time"), meanDurationMs === null ? "–" : duration(meanDurationMs)],
      [t("Tokens today"), compact(agent.today.tokens)],
      [t("Cost today"), cost(agent.today)],
    ]} />
    ${tasks.length > 0 && html`
      <${Section} title=${t("Open tasks")}>
        <div class="tiles">${tasks.map((task) => html`<${TaskCard} key=${task.id} task=${task} />`)}</div>
      <//>`}
    <${Section} title=${t("Details")}>
      <div class="card padded">
        <${Facts} facts=${[
          [t("Model"), agent.model && html`<span class="id">${[agent.model, ...agent.fallbacks].join(" → ")}</span>`],
          [t("Delegates to"), linked(agent.delegatesTo)],
          [t("Takes tasks from"), linked(agents.filter((other) => other.delegatesTo.includes(agent.id)).map((other) => other.id))],
          [t("How tasks ended"), Object.entries(byState).map(([state, n]) => `${wordFor(state)} ${count(n)}`).join(" · ")],
          [t("Spent on tasks"), ended > 0 && spent(agent.tasks.usage)],
          [t("Workspace"), html`<span class="id">${agent.workspace}</span>`],
        ]} />
      </div>
    <//>`;
}

/** @param {{id: string, tab?: string, more?: string}} props */
export function Agent({ id, tab = "overview", more }) {
  const { open } = useTeam();
  /** @type {Answered<AgentView>} */
  const answer = useData(path`/agents/${id}`, on("task", "session", "message"));
  /** @type {[string, Phrase, (agent: AgentView) => Children][]} */
  const tabs = [
    ["overview", "Overview", (agent) => html`<${Overview} agent=${agent} />`],
    ["sessions", "Sessions", (agent) => html`<${Sessions} agent=${agent.id} />`],
    ["tools", "Tools", () => html`<${Tools} agent=${id} />`],
    ["files", "Files", () => html`<${Editor} agent=${id} name=${more} />`],
    ["prompt", "Prompt", () => html`<${Prompt} key=${more} agent=${id} session=${more} />`],
  ];
  const [current, , draw] = tabs.find(([name]) => name === tab) ?? tabs[0];
  return loaded(answer, (agent) => html`
    <${Page} back=${to("agents")} title=${html`<span class="row"><${Avatar} id=${agent.id} />${agent.name}</span>`}
      about=${html`
        <${State} state=${stateOf(agent, open)} /><span class="id">@${agent.id}</span><span>${agent.description}</span>`}
      tabs=${html`<${Tabs} current=${to("agents", id, current)} tabs=${tabs.map(([name, label]) => [to("agents", id, name), t(label)])} />`}>
      ${draw(agent)}
    <//>`);
}
