// What the checks share: crabline, a model that echoes, and the binary in a scratch home.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

export const crabline = await import(
  pathToFileURL(join(process.argv[2], "node_modules/@openclaw/crabline/dist/src/index.js"))
);

export const home = mkdtempSync(join(tmpdir(), "clawcrew-crabline-"));
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});

/** The first truthy value of `find`, within a minute. */
export async function until(what, find) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const found = await find();
    if (found) return found;
  }
  throw new Error(`waited a minute for ${what}`);
}

/** A model that answers with `answer(the last thing that it was told, all messages)`: text, or a delta. */
export async function startModel(answer = (text) => `echo ${text}`) {
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    const said = messages.findLast((message) => message.role === "user").content;
    const reply = answer(typeof said === "string" ? said : said[0].text, messages);
    const delta = { role: "assistant", ...(typeof reply === "string" ? { content: reply } : reply) };
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}/v1`;
}

/** Runs the service until its channel is ready. `more` is added to the config. */
export async function serve(modelUrl, more) {
  const path = join(home, "openclaw.json");
  const provider = { baseUrl: modelUrl, api: "openai-completions", apiKey: "unused", models: [{ id: "echo" }] };
  const agents = { defaults: { model: "local/echo" }, list: [{ id: "main" }] };
  writeFileSync(path, JSON.stringify({ gateway: { port: 0 }, models: { providers: { local: provider } }, agents, ...more }));
  const [binary, env] = [process.env.CLAWCREW_BIN, { HOME: home, CLAWCREW_CONFIG: path }];
  const child = spawn(binary, ["serve"], { env, stdio: "inherit" });
  children.push(child);
  const status = () => JSON.parse(execFileSync(binary, ["channels", "status", "--json"], { env }));
  await until("the channel to be ready", () => status().accounts[0].state === "ready");
  const kill = async () => {
    child.kill("SIGKILL");
    await once(child, "exit");
  };
  return { status, kill };
}
