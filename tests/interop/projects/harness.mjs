// A scratch home with a repository, a scripted model, and the service.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { until } from "../service.mjs";

export { until };

export const call = (name, args) => ({ name, args });
export const exec = (command) => call("exec", { command });
export const write = (path, content) => call("write", { path, content });
export const report = (summary = "done", more = {}) => call("task_report", { status: "completed", summary, ...more });
export const task = (agentId, text, more = {}) => call("sessions_spawn", { agentId, task: text, ...more });
/** A reply that never comes. */
export const never = () => new Promise(() => {});

const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text).join("\n") : (content ?? ""));

/** What a script needs to know of a model request. */
function describe({ messages, tools = [] }) {
  const system = textOf(messages[0]);
  const inputs = messages.filter((it) => it.role === "user" && !textOf(it).startsWith("[Runtime] Your open tasks"));
  const since = messages.slice(messages.indexOf(inputs.at(-1)));
  return {
    agent: system.match(/You are ([\w-]+)/)[1],
    system,
    tools,
    first: textOf(inputs[0]),
    input: textOf(inputs.at(-1)),
    all: messages.map(textOf).join("\n"),
    /** The results since the last input, and the number of replies. */
    results: since.filter((it) => it.role === "tool").map(textOf),
    round: since.filter((it) => it.role === "assistant").length,
  };
}

async function startModel(script, requests) {
  const server = createServer(async (request, response) => {
    const asked = describe(await json(request));
    requests.push(asked);
    if (process.env.VERBOSE) console.log(`${asked.agent} <- ${asked.results.at(-1) ?? asked.input}`);
    const reply = (await script(asked)) ?? "The script has no reply for this.";
    const asCall = ({ name, args }, index) => {
      const id = `call_${crypto.randomUUID().slice(0, 8)}`;
      return { index, id, type: "function", function: { name, arguments: JSON.stringify(args) } };
    };
    const isText = typeof reply === "string";
    const delta = { role: "assistant", ...(isText ? { content: reply } : { tool_calls: [reply].flat().map(asCall) }) };
    const choices = [{ index: 0, delta, finish_reason: isText ? "stop" : "tool_calls" }];
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

export class World {
  root = realpathSync(mkdtempSync(join(tmpdir(), "clawcrew-projects-")));
  home = join(this.root, "home");
  /** The service's user has no git identity. */
  env = { HOME: this.root, PATH: process.env.PATH, CLAWCREW_CONFIG: join(this.home, "openclaw.json") };
  repository = join(this.root, "我的 项目");
  requests = [];
  #token = crypto.randomUUID();
  #model;
  #service;
  #address;

  constructor(test) {
    mkdirSync(this.home);
    mkdirSync(this.repository);
    test.after(async () => {
      await this.kill();
      this.#model?.close().closeAllConnections();
      rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  /** As the person, in their checkout. */
  git(...args) {
    const person = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com", "-c", "core.quotePath=false"];
    const options = { cwd: this.repository, env: this.env, encoding: "utf8", stdio: "pipe" };
    return execFileSync("git", [...person, ...args], options).trimEnd();
  }

  write(files, mode) {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.repository, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content, { mode });
    }
  }

  init(files = {}, ...options) {
    this.git("init", "--quiet", "--initial-branch=main", ...options);
    this.write(files);
    this.git("add", "--all");
    if (this.git("status", "--porcelain")) this.git("commit", "--quiet", "--message=Start");
    return this;
  }

  /** Each file of the person's with its content, less what their repository may gain. */
  snapshot() {
    const entries = readdirSync(this.repository, { recursive: true, withFileTypes: true }).filter((it) => !it.isDirectory());
    const paths = entries.map((entry) => join(entry.parentPath, entry.name));
    const kept = paths.filter((path) => !/\.git\/(objects\/|(logs\/)?refs\/(heads\/)?clawcrew\/)/.test(path));
    return Object.fromEntries(kept.map((path) => [path, readFileSync(path, "latin1")]));
  }

  /** Gives the settings that point a config at the script. */
  async model(script) {
    this.#model = await startModel(script, this.requests);
    const baseUrl = `http://127.0.0.1:${this.#model.address().port}/v1`;
    return {
      gateway: { port: 0, auth: { token: this.#token } },
      models: { providers: { script: { api: "openai-completions", baseUrl, apiKey: "unused-key", models: [{ id: "m" }] } } },
      agents: { defaults: { model: "script/m" } },
    };
  }

  /** A lead, a developer and a reviewer on the repository. */
  async serve(script, change = () => {}) {
    const config = await this.model(script);
    config.agents.entries = {
      lead: { default: true, subagents: { allowAgents: ["*"] } },
      dev: { subagents: { allowAgents: ["dev", "reviewer"] } },
      reviewer: {},
    };
    config.projects = { app: { path: this.repository, agents: ["dev", "reviewer"] } };
    change(config);
    writeFileSync(this.env.CLAWCREW_CONFIG, JSON.stringify(config));
    return this.start();
  }

  async start() {
    const presence = join(this.home, "store/service.json");
    rmSync(presence, { force: true });
    const stdio = ["ignore", "ignore", process.env.VERBOSE ? "inherit" : "ignore"];
    this.#service = spawn(process.env.CLAWCREW_BIN, ["serve"], { env: this.env, stdio });
    this.#address = await until("the service", () => JSON.parse(readFileSync(presence)).address);
    await until("it to be ready", async () => (await fetch(`http://${this.#address}/readyz`)).ok);
    return this;
  }

  async kill() {
    if (this.#service?.kill("SIGKILL")) await once(this.#service, "exit");
    this.#service = undefined;
  }

  cli(...args) {
    return execFileSync(process.env.CLAWCREW_BIN, args, { env: this.env, encoding: "utf8" });
  }

  async api(path, body) {
    const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
    const headers = { authorization: `Bearer ${this.#token}` };
    return (await fetch(`http://${this.#address}/api/v1${path}`, { ...request, headers })).json();
  }

  say(text) {
    return this.api("/rooms/dev/messages", { sender: "ann", text });
  }

  async texts(kind) {
    return (await this.api("/rooms/dev/messages")).filter((it) => it.kind === kind).map((it) => it.text);
  }

  async ask(text) {
    const { seq } = await this.say(text);
    const reply = async () => (await this.api(`/rooms/dev/messages?after=${seq}`)).find((it) => it.kind === "reply");
    return (await until(`the answer to "${text}"`, reply)).text;
  }

  /** What a task has left, once that is known. */
  changes(id) {
    return until(`the changes of ${id}`, async () => (await this.api(`/tasks/${id}`)).project.changes);
  }

  branches() {
    return this.git("for-each-ref", "--format=%(refname:short)", "refs/heads/clawcrew").split("\n").filter(Boolean);
  }

  files(branch) {
    return this.git("ls-tree", "-r", "--name-only", branch).split("\n");
  }

  worktreesAreGone() {
    const folder = join(this.home, "worktrees/app");
    return until("the worktrees to go", () => !existsSync(folder) || readdirSync(folder).length === 0);
  }
}

/**
 * A script in which the lead makes the calls that `plans` has for a message, and then answers with the results. A task
 * whose text has a key of `work` makes those replies one by one, and then reports.
 */
export const team = (plans, work) => (request) => {
  const find = (table) => Object.entries(table).find(([key]) => request.input.split("\n").some((line) => line.endsWith(key)))?.[1];
  if (request.agent === "lead") {
    return request.input.includes("[Results]") ? request.input : request.round ? request.results.join("\n") : find(plans);
  }
  const step = find(work)?.[request.round] ?? report(request.results.join("\n") || "done");
  return typeof step === "function" ? step(request) : step;
};
