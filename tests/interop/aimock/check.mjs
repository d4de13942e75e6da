// On each API: a coordinator delegates, the specialist reads two files at once and reports, the coordinator answers.
// Then a provider's error and a cut stream must each end as a failure.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

const { LLMock } = createRequire(resolve(process.argv[2], "package.json"))("@copilotkit/aimock");

const APIS = {
  "openai-completions": { base: "/v1", path: "/v1/chat/completions" },
  "openai-responses": { base: "/v1", path: "/v1/responses" },
  "anthropic-messages": { base: "", path: "/v1/messages" },
  "google-generative-ai": { base: "/v1beta", path: ":streamGenerateContent" },
  ollama: { base: "", path: "/api/chat" },
};
const ANSWER = "The words are 海豚 and otter.";
const reasoning = "private reasoning";

const has = (request, role, text) =>
  request.messages.some((message) => message.role === role && JSON.stringify(message.content).includes(text));
const call = (name, args) => ({ name, arguments: args });

const mock = new LLMock({ port: 0, host: "127.0.0.1", chunkSize: 5 });
mock.on({ userMessage: "Refuse" }, { error: { message: "no such luck", type: "invalid_request_error" }, status: 400 });
mock.on(
  { userMessage: "Break off" },
  { content: "An answer that never reaches its end." },
  { truncateAfterChunks: 3, latency: 5 },
);
mock.on(
  { model: "reader", predicate: (request) => has(request, "tool", "海豚") && has(request, "tool", "otter") },
  { toolCalls: [call("task_report", { status: "completed", summary: "found 海豚 and otter" })] },
);
mock.on(
  { model: "reader", toolName: "read", hasToolResult: false },
  {
    reasoning,
    content: "Reading both.",
    toolCalls: [call("read", { path: "a.txt" }), call("read", { path: "b.txt" })],
  },
);
mock.on({ model: "lead", userMessage: "found 海豚 and otter" }, { reasoning, content: ANSWER });
mock.on(
  { model: "lead", userMessage: "Find the words" },
  { toolCalls: [call("sessions_spawn", { agentId: "reader", task: "Read a.txt and b.txt." })] },
);
await mock.start();

const scratch = mkdtempSync(join(tmpdir(), "clawcrew-aimock-"));
try {
  for (const [api, { base, path }] of Object.entries(APIS)) {
    const home = join(scratch, api);
    mkdirSync(join(home, "workspaces/reader"), { recursive: true });
    writeFileSync(join(home, "workspaces/reader/a.txt"), "海豚");
    writeFileSync(join(home, "workspaces/reader/b.txt"), "otter");
    const provider = { api, baseUrl: mock.url + base, apiKey: "test-key", models: [{ id: "lead" }, { id: "reader" }] };
    const list = [
      { id: "lead", model: "mock/lead", subagents: { allowAgents: ["reader"] } },
      { id: "reader", model: "mock/reader" },
    ];
    const config = join(home, "openclaw.json");
    writeFileSync(
      config,
      JSON.stringify({ gateway: { port: 0 }, models: { providers: { mock: provider } }, agents: { list } }),
    );
    const send = (text) =>
      promisify(execFile)(process.env.CLAWCREW_BIN, ["--config", config, "send", text], {
        env: { HOME: home },
        timeout: 60_000,
      });

    mock.clearRequests();
    assert.equal((await send("Find the words")).stdout.trim(), ANSWER, api);
    const seen = mock.getRequests().map((request) => [request.path.includes(path), request.response.status]);
    assert.deepEqual(seen, Array(4).fill([true, 200]), api);

    mock.clearRequests();
    await assert.rejects(send("Refuse"), ({ code, stderr }) => code === 1 && stderr.includes("no such luck"), api);
    assert.equal(mock.getRequests().length, 1, `${api}: a 400 is not sent again`);

    await assert.rejects(send("Break off"), ({ code, stderr }) => code === 1 && stderr.includes("cut off"), api);
    console.log(`ok ${api}`);
  }
} finally {
  await mock.stop();
  rmSync(scratch, { recursive: true });
}
