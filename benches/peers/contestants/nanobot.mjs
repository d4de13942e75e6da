// nanobot, through its WebSocket channel. It has no named specialists, so its sub-agent does each task.

import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { webSocket } from "../clients.mjs";
import { mcpServer } from "../jobs.mjs";
import { COORDINATOR, KEY, TASK, write, writeWorkspace } from "../team.mjs";
import { load } from "../tokens.mjs";

export const name = "nanobot 0.5.0";
export const program = (peers) => join(peers, "nanobot/bin/nanobot");

export const workspace = (home) => join(home, COORDINATOR);
export const takesMcp = true;

export function configure({ home, port, sparePort, modelUrl, trimmed, peers, job }) {
  const folder = writeWorkspace(workspace(home), COORDINATOR);
  write(join(folder, "memory/MEMORY.md"), `This is the MEMORY file of the ${COORDINATOR} agent.\n`);
  // It has no list of allowed tools. Trimmed turns off each group that has a switch, but for files, and its skills.
  const off = { enable: false };
  const config = {
    agents: {
      defaults: {
        workspace: folder,
        model: COORDINATOR,
        provider: "custom",
        disabledSkills: trimmed ? skills(peers) : [],
        contextWindowTokens: job?.window,
        maxToolIterations: job?.files && job.files + 100,
      },
    },
    providers: { custom: { apiBase: modelUrl, apiKey: KEY } },
    gateway: { port: sparePort, heartbeat: { enabled: false } },
    channels: { websocket: { enabled: true, port, token: KEY } },
    tools: trimmed ? { web: off, exec: off, cliApps: off, my: off } : {},
  };
  if (job?.tools) config.tools.mcpServers = { tracker: mcpServer({ home, job }) };
  write(join(home, ".nanobot/config.json"), JSON.stringify(config));
  return { command: [program(peers), "gateway", "--foreground"], env: { TIKTOKEN_CACHE_DIR: vocabulary(home, peers) } };
}

function skills(peers) {
  const lib = join(peers, "nanobot/lib");
  return readdirSync(join(lib, readdirSync(lib)[0], "site-packages/nanobot/skills"));
}

/** tiktoken would download this table, and caches it under the SHA-1 of its URL. js-tiktoken ships the same one. */
function vocabulary(home, peers) {
  const url = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken";
  const [, , ...tokens] = load(join(peers, "node"), "js-tiktoken/ranks/cl100k_base").bpe_ranks.trim().split(" ");
  const table = tokens.map((token, rank) => `${token} ${rank}\n`).join("");
  write(join(home, "tiktoken", createHash("sha1").update(url).digest("hex")), table);
  return join(home, "tiktoken");
}

export function open({ port, peers }, conversation) {
  return webSocket(load(join(peers, "node"), "ws"), `ws://127.0.0.1:${port}/?client_id=${conversation}&token=${KEY}`, {
    frame: (text) => text,
    answerIn: (frames) => (frames.at(-1).event === "turn_end" ? frames.map(({ text }) => text).join("") : undefined),
  });
}

export const script = {
  spawn: (agents) => agents.map(() => ["subagent", { action: "create", task: TASK, wait: true }]),
  assign: (_, task) => ["subagent", { action: "create", task, wait: true }],
  read: (path) => ["read_file", { path }],
  isSpecialist: ({ tools }) => !tools.some((tool) => tool.function.name === "subagent"),
};
