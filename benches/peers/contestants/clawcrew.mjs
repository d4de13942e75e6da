// clawcrew, as it ships: it has no setting that turns durability off.

import { join, resolve } from "node:path";
import { chatCompletions } from "../clients.mjs";
import { AGENTS, KEY, SPECIALISTS, TASK, write, writeWorkspace } from "../team.mjs";

export const name = "clawcrew";
export const program = () => resolve(process.env.CLAWCREW_BIN);

export function configure({ home, port, modelUrl, trimmed }) {
  const list = AGENTS.map((id) => ({ id, model: `fake/${id}`, workspace: writeWorkspace(join(home, id), id) }));
  list[0].subagents = { allowAgents: SPECIALISTS };
  const fake = { api: "openai-completions", baseUrl: modelUrl, apiKey: KEY, models: AGENTS.map((id) => ({ id })) };
  const config = {
    gateway: { port, auth: { token: KEY } },
    models: { providers: { fake } },
    agents: { list },
    tools: trimmed ? { allow: ["read", "write", "sessions_spawn"] } : {},
  };
  write(join(home, ".clawcrew/openclaw.json"), JSON.stringify(config));
  return { command: [program(), "serve"] };
}

export const open = ({ port }, conversation) => chatCompletions(port, "openclaw", conversation);

export const script = {
  spawn: (agents) => agents.map((agentId) => ["sessions_spawn", { agentId, task: TASK }]),
  report: (summary) => [["task_report", { status: "completed", summary }]],
};
