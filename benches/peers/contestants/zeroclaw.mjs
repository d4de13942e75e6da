// ZeroClaw, through its gateway's WebSocket. `delegate` waits for the result, and fans out in one call.

import { join } from "node:path";
import { webSocket } from "../clients.mjs";
import { AGENTS, COORDINATOR, KEY, TASK, write, writeWorkspace } from "../team.mjs";
import { load } from "../tokens.mjs";

export const name = "ZeroClaw 0.8.7";
export const program = (peers) => join(peers, "zeroclaw/bin/zeroclaw");

export const workspace = (home, agent) => join(home, ".zeroclaw/agents", agent, "workspace");

export function configure({ home, port, modelUrl, trimmed, peers }) {
  const agent = (id) => `
[providers.models.custom.${id}]
uri = "${modelUrl}"
api_key = "${KEY}"
model = "${id}"
native_tools = true

[agents.${id}]
model_provider = "custom.${id}"
risk_profile = "team"
runtime_profile = "team"
`;
  // Specialists get tools only if they are agentic. By default an hour has 20 actions, too few to measure.
  const config = `schema_version = 3

[gateway]
port = ${port}
require_pairing = false

[risk_profiles.team]
auto_approve = ["delegate"]
delegation_policy = { mode = "allow" }
${trimmed ? 'allowed_tools = ["file_read", "file_write", "delegate"]\n\n[memory]\nauto_save = false' : ""}

[runtime_profiles.team]
agentic = true
max_actions_per_hour = 1000000
${AGENTS.map(agent).join("")}`;
  write(join(home, ".zeroclaw/config.toml"), config);
  for (const id of AGENTS) writeWorkspace(workspace(home, id), id);
  return { command: [program(peers), "daemon"] };
}

export function open({ port, peers }, conversation) {
  const url = `ws://127.0.0.1:${port}/ws/chat?agent=${COORDINATOR}&session_id=${conversation}`;
  return webSocket(load(join(peers, "node"), "ws"), url, {
    frame: (content) => JSON.stringify({ type: "message", content }),
    answerIn(frames) {
      const last = frames.at(-1);
      if (last.type === "error" || last.type === "approval_request") throw new Error(JSON.stringify(last));
      return last.type === "done" ? last.full_response : undefined;
    },
  });
}

export const script = {
  spawn: (agents) => [["delegate", { prompt: TASK, ...(agents[1] ? { parallel: agents } : { agent: agents[0] }) }]],
  assign: (agent, prompt) => ["delegate", { agent, prompt }],
  read: (path) => ["file_read", { path }],
};
