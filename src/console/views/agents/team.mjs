// The team: who may delegate to whom, and how each agent is doing.
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { useTeam } from "../../lib/team.mjs";
import { compact, count, duration, percent, t } from "../../lib/words.mjs";
import { AgentLink, Avatar, stateOf } from "../../parts/agent.mjs";
import { Graph } from "../../parts/graph.mjs";
import { Page, Section, Table } from "../../parts/layout.mjs";
import { toneOf, wordFor } from "../../parts/state.mjs";
import { Workers } from "./workers.mjs";

/** How many delegations lie between the coordinator and each agent. Those that it cannot reach stand beside it.
 * @param {AgentView[]} agents */
function depths(agents) {
  const byId = new Map(agents.map((agent) => [agent.id, agent]));
  /** @type {Map<string, number>} */
  const found = new Map();
  for (const root of [...agents.filter((agent) => agent.default), ...agents]) {
    if (found.has(root.id)) continue;
    found.set(root.id, 0);
    for (const [id, depth] of found) {
      for (const next of byId.get(id)?.delegatesTo ?? []) if (!found.has(next)) found.set(next, depth + 1);
    }
  }
  return found;
}

function TeamGraph() {
  const { agents, open } = useTeam();
  const rows = depths(agents);
  const nodes = agents.map((agent) => {
    const state = stateOf(agent, open);
    const content = html`
      <a class="card bare row box ${toneOf(state)}" href=${to("agents", agent.id)} title=${agent.description}>
        <span class="presence"><${Avatar} id=${agent.id} /><i class="dot ${toneOf(state)}" /></span>
        <span class="grow">
          <strong class="clip">${agent.name}</strong><span class="muted clip">${wordFor(state)}</span>
        </span>
      </a>`;
    return { row: rows.get(agent.id) ?? 0, content };
  });
  const edges = agents.flatMap((agent, from) =>
    agents.flatMap((other, to) => {
      if (other === agent || !agent.delegatesTo.includes(other.id)) return [];
      const active = open.some((task) => task.requesterId === agent.id && task.agentId === other.id);
      return [{ from, to, look: active ? "active" : "", label: `${agent.name} → ${other.name}` }];
    }),
  );
  return html`<${Graph} nodes=${nodes} edges=${edges} height=${60} gap=${64} />`;
}

export function Team() {
  const { agents } = useTeam();
  return html`
    <${Page} title=${t("Agents")} about=${t("An arrow means “may delegate to”. It is blue while a task is open.")}>
      ${agents.length > 0 && html`
        <${TeamGraph} />
        ${agents.some((agent) => agent.remote) && html`<${Workers} />`}
        <${Section} title=${t("Track record")}>
          <${Table}
            head=${[t("Agent"), t("Model"), `>${t("Tasks")}`, `>${t("Completed")}`, `>${t("Mean time")}`, `>${t("Tokens today")}`]}
            rows=${agents.map(({ id, description, model, tasks, today }) => [
              html`<strong><${AgentLink} id=${id} /></strong><div class="muted clamp">${description}</div>`,
              html`<span class="id">${model ?? "–"}</span>`,
              count(tasks.ended),
              tasks.successRate === null ? "–" : percent(tasks.successRate),
              tasks.meanDurationMs === null ? "–" : duration(tasks.meanDurationMs),
              compact(today.tokens),
            ])} />
        <//>`}
    <//>`;
}
