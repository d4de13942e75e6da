// The team is a coordinator and three specialists, each with four one-line workspace files. A request's size is that
// of its messages and tool schemas as JSON. "Trimmed" leaves only the tools to read, write, spawn and report.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

const encoding = createRequire(resolve(process.argv[2], "package.json"))("js-tiktoken").getEncoding("o200k_base");
const count = (value) => encoding.encode(JSON.stringify(value)).length;

const SPECIALISTS = ["researcher", "writer", "reviewer"];
const TRIMMED = { allow: ["read", "write", "sessions_spawn"] };
const RUNS = [
  { name: "one delegation", tasks: 1, tools: {}, target: 4400 },
  { name: "fan-out of 3", tasks: 3, tools: {}, target: 6400 },
  { name: "one delegation, trimmed", tasks: 1, tools: TRIMMED, target: 2400 },
  { name: "fan-out of 3, trimmed", tasks: 3, tools: TRIMMED, target: 3600 },
];

function reply({ model, messages }) {
  const calls = (name, all) => ({
    tool_calls: all.map((args, index) => ({
      index,
      id: `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`,
      function: { name, arguments: JSON.stringify(args) },
    })),
  });
  const last = messages.at(-1).content;
  if (model !== "main") return calls("task_report", [{ status: "completed", summary: "The sum is 4." }]);
  if (last.startsWith("[Results]")) return { content: "It is 4." };
  const agents = SPECIALISTS.slice(0, Number(last.match(/\d/)[0]));
  return calls(
    "sessions_spawn",
    agents.map((agentId) => ({ agentId, task: "Add 2 and 2, and report the sum." })),
  );
}

const requests = [];
const server = createServer(async (request, response) => {
  const body = await json(request);
  requests.push(body);
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(
    `data: ${JSON.stringify({ choices: [{ delta: reply(body), finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`,
  );
});
await once(server.listen(0, "127.0.0.1"), "listening");

function writeTeam(home, tools) {
  const ids = ["main", ...SPECIALISTS];
  for (const id of ids) {
    mkdirSync(join(home, "workspaces", id), { recursive: true });
    for (const file of ["AGENTS", "SOUL", "TOOLS", "MEMORY"]) {
      writeFileSync(join(home, "workspaces", id, `${file}.md`), `This is the ${file} file of the ${id} agent.\n`);
    }
  }
  const list = ids.map((id) => ({ id, model: `fake/${id}`, workspace: `workspaces/${id}` }));
  list[0].subagents = { allowAgents: SPECIALISTS };
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  const fake = { api: "openai-completions", baseUrl, apiKey: "test-key", models: ids.map((id) => ({ id })) };
  const config = join(home, "openclaw.json");
  writeFileSync(
    config,
    JSON.stringify({ gateway: { port: 0 }, models: { providers: { fake } }, agents: { list }, tools }),
  );
  return config;
}

const scratch = mkdtempSync(join(tmpdir(), "clawcrew-tokens-"));
const rows = {};
try {
  for (const { name, tasks, tools, target } of RUNS) {
    const home = mkdtempSync(join(scratch, "home-"));
    const args = ["--config", writeTeam(home, tools), "send", `Have ${tasks} of your team add two and two.`];
    const { stdout } = await promisify(execFile)(process.env.CLAWCREW_BIN, args, {
      env: { HOME: home },
      timeout: 60_000,
    });
    assert.equal(stdout.trim(), "It is 4.");
    const sent = requests.splice(0);
    assert.equal(sent.length, tasks + 2, `${name}: model calls`);
    const total = (field) => sent.reduce((sum, request) => sum + count(request[field]), 0);
    const [messages, schemas] = [total("messages"), total("tools")];
    rows[name] = { calls: sent.length, messages, schemas, tokens: messages + schemas, target };
    if (messages + schemas > target) {
      console.error(name, "is over its target. Tokens of each tool, for the coordinator and for a specialist:");
      for (const { tools } of sent.slice(0, 2))
        console.error(tools.map((tool) => `${tool.function.name} ${count(tool)}`).join(", "));
      process.exitCode = 1;
    }
  }
  console.table(rows);
} finally {
  server.close();
  rmSync(scratch, { recursive: true });
}
