// clawcrew, as it ships: it has no setting that turns durability off.

import { join, resolve } from "node:path";
import { chatCompletions } from "../clients.mjs";
import { mcpServer } from "../jobs.mjs";
import { AGENTS, KEY, SPECIALISTS, TASK, write, writeWorkspace } from "../team.mjs";

export const name = "clawcrew";
export const program = () => resolve(process.env.CLAWCREW_BIN);

export const workspace = (home, agent) => join(home, agent);
export const takesMcp = true;

export function configure({ home, port, modelUrl, trimmed, job }) {
  const list = AGENTS.map((id) => ({ id, model: `fake/${id}`, workspace: writeWorkspace(workspace(home, id), id) }));
  list[0].subagents = { allowAgents: SPECIALISTS };
  const models = AGENTS.map((id) => ({ id, contextWindow: job?.window }));
  const fake = { api: "openai-completions", baseUrl: modelUrl, apiKey: KEY, models };
  const config = {
    gateway: { port, auth: { token: KEY } },
    models: { providers: { fake } },
    agents: { list, defaults: { maxSteps: job?.files && job.files + 100 } },
    budgets: job?.files && { request: { modelCalls: job.files + 100 } },
    mcp: job?.tools && { servers: { tracker: mcpServer({ home, job }) } },
    tools: trimmed ? { allow: ["read", "write", "sessions_spawn"] } : {},
  };
  write(join(home, ".clawcrew/openclaw.json"), JSON.stringify(config));
  return { command: [program(), "serve"] };
}

export const open = ({ port }, conversation) => chatCompletions(port, "openclaw", conversation);

export const script = {
  spawn: (agents) => agents.map((agentId) => ["sessions_spawn", { agentId, task: TASK }]),
  assign: (agentId, task) => ["sessions_spawn", { agentId, task }],
  plan: (steps) =>
    steps.map(({ agent, task }, at) => [
      "sessions_spawn",
      { agentId: agent, task, label: `step${at + 1}`, after: at > 0 ? [`step${at}`] : undefined },
    ]),
  read: (path) => ["read", { path }],
  /** A long text comes in pages, each of which says how to get the next. */
  nextPage({ messages }) {
    const [, path, offset] = messages.at(-1).content.match(/\[[^\]]*?(?:path "(.+?)" )?with offset (\d+)\]/) ?? [];
    const lastRead = () => JSON.parse(messages.at(-2).tool_calls[0].function.arguments).path;
    return offset && ["read", { path: path ?? lastRead(), offset: Number(offset) }];
  },
  report: (summary) => [["task_report", { status: "completed", summary }]],
};
