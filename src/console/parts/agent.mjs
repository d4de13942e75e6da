// An agent, wherever one is named.
import { html } from "../lib/html.mjs";
import { to } from "../lib/router.mjs";
import { colourOf, nameOf, useTeam } from "../lib/team.mjs";

/** @param {string} name */
export const initial = (name) => [...name][0]?.toUpperCase();

/** @param {{id: string, small?: boolean}} props */
export function Avatar({ id, small }) {
  const { agents } = useTeam();
  const emoji = agents.find((agent) => agent.id === id)?.emoji;
  return html`
    <span class="avatar ${small ? "small" : ""}" style=${{ "--tint": colourOf(agents, id) }} aria-hidden="true">
      ${emoji ?? initial(nameOf(agents, id))}
    </span>`;
}

/** @param {{id: string}} props */
export const AgentName = ({ id }) => html`
  <span class="agent"><${Avatar} id=${id} small /><span class="clip">${nameOf(useTeam().agents, id)}</span></span>`;

/** @param {{id: string}} props */
export const AgentLink = ({ id }) => html`<a class="bare" href=${to("agents", id)}><${AgentName} id=${id} /></a>`;

/** @param {AgentView} agent @param {TaskView[]} open */
export function stateOf(agent, open) {
  if (agent.busy) return "working";
  if (open.some((task) => task.agentId === agent.id || task.requesterId === agent.id)) return "waiting";
  return agent.problem ? "unable" : "idle";
}
