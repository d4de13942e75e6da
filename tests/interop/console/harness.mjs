// The binary in a scratch home, a scripted model, and a browser that can reach nothing but this machine.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const { chromium } = createRequire(join(process.env.CONSOLE_CACHE, "index.js"))("playwright-core");
const BINARY = resolve(process.env.CLAWCREW_BIN);
const SOURCE = fileURLToPath(new URL("../../../src/console/", import.meta.url));
const PATIENCE_MS = 60_000;

/** The first truthy value of `find`. */
export async function until(what, find) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(25)) {
    const found = await find();
    if (found) return found;
  }
  throw new Error(`waited a minute for ${what}`);
}

/** Serves on loopback, without keeping the process alive. Gives the address. */
export async function listen(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** A model whose `script` is given `{agent, asked, results}`: the last thing that the agent was told, and the results
 * of its tools since. It answers with `{text, calls: [[tool, arguments]]}` or `{status}`. A text may be a list of
 * parts and promises, which is streamed. */
export const startModel = (script) =>
  listen(async (request, response) => {
    const { model, messages } = await json(request);
    const textOf = ({ content }) => (typeof content === "string" ? content : content[0].text);
    const at = messages.findLastIndex((message) => message.role === "user" && !textOf(message).startsWith("[Runtime]"));
    const results = messages.slice(at).filter((message) => message.role === "tool").map(textOf);
    const asked = textOf(messages[at]).replace(/\n\[Sent .*\]$/, "");
    const { text = [], calls = [], status } = await script({ agent: model, asked, results });
    if (status) return response.writeHead(status).end(JSON.stringify({ error: { message: "The server is overloaded" } }));
    const emit = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    response.setHeader("content-type", "text/event-stream");
    for (const part of [text].flat()) emit({ choices: [{ index: 0, delta: { content: (await part) ?? "" } }] });
    const tool_calls = calls.map(([name, values], index) => ({
      index,
      id: `call_${crypto.randomUUID()}`,
      type: "function",
      function: { name, arguments: JSON.stringify(values) },
    }));
    const input = 900 + Math.round(JSON.stringify(messages).length / 4);
    emit({
      choices: [{ index: 0, delta: { tool_calls }, finish_reason: calls.length ? "tool_calls" : "stop" }],
      usage: {
        prompt_tokens: input,
        completion_tokens: Math.round(JSON.stringify([text, calls]).length / 4),
        prompt_tokens_details: { cached_tokens: messages.length > 2 ? Math.round(input * 0.8) : 0 },
      },
    });
    response.end("data: [DONE]\n\n");
  });

export class Service {
  home = mkdtempSync(join(tmpdir(), "clawcrew-console-"));
  log = "";
  port = "0";

  /** The example team on `model`, with more config. `agents` adds to the agents' entries. */
  constructor(model, { agents = {}, defaults = {}, ...more } = {}) {
    process.on("exit", () => {
      this.child?.kill("SIGKILL");
      rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
    });
    this.run("init");
    const ids = ["coordinator", "research", "writer", "reviewer"];
    const models = ids.map((id) => ({ id, cost: { input: 3, output: 15, cacheRead: 0.3 } }));
    const entry = (id) => [id, { $include: `agents/${id}.json5`, model: `local/${id}`, ...agents[id] }];
    const config = {
      models: { providers: { local: { baseUrl: `${model}/v1`, apiKey: "unused-key", api: "openai-completions", models } } },
      agents: { defaults, entries: Object.fromEntries(ids.map(entry)) },
      ...more,
    };
    this.write("openclaw.json", JSON.stringify(config));
  }

  get env() {
    return { PATH: "/usr/bin:/bin", HOME: this.home, CLAWCREW_CONFIG: join(this.home, "openclaw.json") };
  }

  run(...args) {
    return execFileSync(BINARY, args, { env: this.env, encoding: "utf8", stdio: "pipe" }).trim();
  }

  read(file) {
    return readFileSync(join(this.home, file), "utf8");
  }

  write(file, text) {
    mkdirSync(dirname(join(this.home, file)), { recursive: true });
    writeFileSync(join(this.home, file), text);
  }

  /** After the first time, on the same port. */
  async start() {
    this.log = "";
    this.child = spawn(BINARY, ["serve", "--port", this.port], { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    this.child.stderr.on("data", (text) => {
      this.log += text;
    });
    const address = await until("the address", () => {
      if (this.child.exitCode !== null) throw new Error(`the service ended: ${this.log}`);
      return /Console: (http:\S+) /.exec(this.log)?.[1];
    });
    ({ port: this.port, origin: this.url } = new URL(address));
    this.token = this.read("gateway.token").trim();
    return this;
  }

  async kill() {
    this.child.kill("SIGKILL");
    await once(this.child, "exit");
  }

  /** A GET, or with a body a POST. */
  async api(route, body) {
    const headers = { authorization: `Bearer ${this.token}` };
    const response = await fetch(`${this.url}/api/v1${route}`, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${route}: ${await response.text()}`);
    return response.json();
  }

  say(room, text, sender = "operator") {
    return this.api(`/rooms/${encodeURIComponent(room)}/messages`, { sender, text });
  }

  /** Says something, and waits for all the work that it starts. */
  async ask(...message) {
    const { requestId } = await this.say(...message);
    await until(`${requestId} to end`, async () => (await this.api(`/requests/${requestId}`)).ending);
    return requestId;
  }
}

export const startBrowser = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });

/** A page in a browser profile of its own, opened at `link`. `page.problems` collects what no page should do. */
export async function openPage(browser, service, { link, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, locale: "en-US", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.stack));
  page.on("console", (line) => /Content Security|Trusted/i.test(line.text()) && page.problems.push(line.text()));
  page.on("request", (request) => new URL(request.url()).origin === service.url || page.problems.push(request.url()));
  if (process.env.CONSOLE_FROM_DISK) {
    const fileOf = (url) => join(SOURCE, ...new URL(url).pathname.split("/").slice(3));
    await page.route("**/console/**", (route) => route.fulfill({ path: fileOf(route.request().url()) }));
  }
  /** Goes to a view, and waits until its data is drawn. */
  page.show = async (address) => {
    await page.goto(`${service.url}/#/${address}`);
    await page.evaluate(() => new Promise(requestAnimationFrame));
    await page.waitForFunction(() => document.querySelector("main h1, main .failure") && !document.querySelector("[aria-busy=true]"));
  };
  await page.goto(link ?? (await service.api("/sign-in/links", {})).url);
  await page.locator("main").waitFor();
  return page;
}
