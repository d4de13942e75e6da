// OpenClaw, through its OpenAI-compatible endpoint. It spawns, yields, and is woken by the results.

import { join } from "node:path";
import { chatCompletions } from "../clients.mjs";
import { mcpServer } from "../jobs.mjs";
import { CONVERSATIONS } from "../measure.mjs";
import { AGENTS, COORDINATOR, KEY, SPECIALISTS, TASK, write, writeWorkspace } from "../team.mjs";

export const name = "OpenClaw 2026.9.6";
export const program = (peers) => join(peers, "node/node_modules/.bin/openclaw");

export const workspace = (home, agent) => join(home, agent);
export const takesMcp = true;

export function configure({ home, port, modelUrl, trimmed, peers, job }) {
  const entry = (id) => [id, { model: `fake/${id}`, workspace: writeWorkspace(workspace(home, id), id) }];
  const entries = Object.fromEntries(AGENTS.map(entry));
  entries[COORDINATOR].subagents = { allowAgents: SPECIALISTS };
  const models = AGENTS.map((id) => ({ id, name: id, contextWindow: job?.window }));
  const config = {
    gateway: {
      mode: "local",
      port,
      auth: { mode: "token", token: KEY },
      http: { endpoints: { chatCompletions: { enabled: true } } },
    },
    models: { providers: { fake: { api: "openai-completions", baseUrl: modelUrl, apiKey: KEY, models } } },
    agents: {
      ownership: "explicit",
      defaults: {
        model: `fake/${COORDINATOR}`,
        skipBootstrap: true,
        heartbeat: { every: "0m" },
        maxConcurrent: CONVERSATIONS,
        ...(trimmed && { skills: [] }),
      },
      entries,
    },
    mcp: job?.tools && { servers: { tracker: mcpServer({ home, job }) } },
    update: { checkOnStart: false },
    discovery: { mdns: { mode: "off" } },
    tools: trimmed ? { toolSearch: false, allow: ["read", "write", "sessions_spawn", "sessions_yield"] } : {},
  };
  write(join(home, ".openclaw/openclaw.json"), JSON.stringify(config));
  // The last two are its manual's advice for a quick start.
  const env = {
    PATH: `${join(peers, "tools/bin")}:/usr/bin:/bin`,
    NODE_COMPILE_CACHE: join(peers, "compile-cache"),
    OPENCLAW_NO_RESPAWN: "1",
  };
  return { command: [program(peers), "gateway", "run"], env };
}

export const open = ({ port }, conversation) => chatCompletions(port, `openclaw/${COORDINATOR}`, conversation);

/** By default most tools are not on offer, and are reached through `tool_call`. */
function call({ tools }, id, args) {
  return tools.some((tool) => tool.function.name === id) ? [id, args] : ["tool_call", { id, args }];
}

export const script = {
  spawn: (agents, body) => agents.map((agentId) => call(body, "sessions_spawn", { agentId, task: TASK })),
  assign: (agentId, task, body) => call(body, "sessions_spawn", { agentId, task }),
  read: (path, body) => call(body, "read", { path }),
  wait: (body) => [call(body, "sessions_yield", {})],
};
