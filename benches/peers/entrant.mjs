// One contestant in one set-up: its scratch home, its model, and the gauges on its whole process tree.
//
// A contestant's file exports `name`, `program(peers)`, `configure(setting) -> {command, env}`, `open(setting, name)`,
// `workspace(home, agent)` and the model's `script`. A setting is `{home, port, sparePort, modelUrl, trimmed, peers}`,
// and has the sizes of a `job` if it is for one.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startModel } from "./model.mjs";
import { ANSWER, question } from "./team.mjs";

/** `/proc` counts CPU time in hundredths of a second. */
const TICK_MS = 10;
/** Longer than clawcrew puts off writing its readable state. */
const QUIET_MS = 600;
const PATIENCE_MS = 180_000;

/** Gives `use` an entrant that has not started yet, and cleans up after it. */
export async function withEntrant(contestant, options, use) {
  const home = mkdtempSync(join(tmpdir(), "clawcrew-peers-"));
  const model = await startModel(contestant.script);
  const [port, sparePort] = await freePorts(2);
  const entrant = new Entrant(contestant, model, { ...options, home, port, sparePort, modelUrl: model.url });
  const cleanUp = () => {
    entrant.signal("SIGKILL");
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  };
  process.once("exit", cleanUp);
  try {
    return await use(entrant);
  } catch (error) {
    throw new Error(`${error.message}\nIts log ends:\n${entrant.log().slice(-3000)}`, { cause: error });
  } finally {
    process.off("exit", cleanUp);
    await entrant.stop("SIGKILL");
    model.close();
    cleanUp();
  }
}

class Entrant {
  #child;
  #conversations = 0;

  constructor(contestant, model, setting) {
    Object.assign(this, { contestant, model, setting }, contestant.configure(setting));
    mkdirSync(join(setting.home, "tmp"));
  }

  launch() {
    const { home } = this.setting;
    const env = { HOME: home, TMPDIR: join(home, "tmp"), PATH: "/usr/bin:/bin", ...this.env };
    const log = openSync(join(home, "output.log"), "a");
    const [program, ...args] = this.command;
    this.#child = spawn(program, args, { cwd: home, env, detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
  }

  /** Launches it, and gives the ms until its first reply. */
  async start() {
    const began = performance.now();
    this.launch();
    let problem;
    const greeted = () =>
      this.greet().catch((error) => {
        problem = error;
      });
    const conversation = await this.until(() => `a first reply (${problem?.message})`, greeted);
    conversation.close();
    return performance.now() - began;
  }

  async stop(signal = "SIGTERM") {
    const pids = this.signal(signal);
    const left = () => pids.filter((pid) => status(pid)?.alive);
    if (!(await poll(() => left().length === 0, 10_000))) send(left(), "SIGKILL");
    this.#child = undefined;
  }

  signal(signal) {
    const pids = this.#tree().map(({ pid }) => pid);
    send(pids, signal);
    return pids;
  }

  /** A new conversation. A turn that takes too long fails. */
  async open() {
    const { ask, close } = await this.contestant.open(this.setting, `talk-${++this.#conversations}`);
    const patiently = (text) =>
      new Promise((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error(`no answer to "${text}"`)), PATIENCE_MS).unref();
        ask(text)
          .then(resolve, reject)
          .finally(() => clearTimeout(timer));
      });
    const turn = async (number) => {
      const answer = await patiently(question(number));
      if (!answer?.includes(ANSWER)) throw new Error(`a wrong answer: ${answer}`);
    };
    return { ask: patiently, turn, close };
  }

  /** A new conversation that has had its first turn, in which some contestants build an agent. */
  async greet() {
    const conversation = await this.open();
    try {
      await conversation.turn(0);
      return conversation;
    } catch (error) {
      conversation.close();
      throw error;
    }
  }

  async until(what, found) {
    const ended = () => (this.#child.exitCode ?? this.#child.signalCode) !== null;
    const given = await poll(async () => ended() || (await found()), PATIENCE_MS);
    if (!given || ended()) throw new Error(`${ended() ? "it ended before" : "waited in vain for"} ${what()}`);
    return given;
  }

  async listens() {
    const socket = connect(this.setting.port, "127.0.0.1");
    const connected = await once(socket, "connect").then(Boolean, () => false);
    socket.destroy();
    return connected;
  }

  /** With that of children that have ended. */
  cpuMs() {
    return this.#tree().reduce((sum, { ticks }) => sum + ticks * TICK_MS, 0);
  }

  /** The resident size of its largest process, and the proportional size of the others, which share pages with it. */
  memoryMb() {
    const sizes = this.#tree().map(({ pid }) => read(`/proc/${pid}/smaps_rollup`));
    const kib = (size, kind) => Number(size.match(new RegExp(`^${kind}:\\s+(\\d+)`, "m"))?.[1] ?? 0);
    sizes.sort((one, other) => kib(other, "Rss") - kib(one, "Rss"));
    return (sizes.reduce((sum, size, at) => sum + kib(size, at === 0 ? "Rss" : "Pss"), 0) * 1024) / 1e6;
  }

  /** Waits up to 5 s for its work in the background to end, and gives its CPU time. */
  async settle() {
    let now = this.cpuMs();
    for (let before = -Infinity, waited = 0; now - before > QUIET_MS / 10 && waited < 5000; waited += QUIET_MS) {
      await sleep(QUIET_MS);
      [before, now] = [now, this.cpuMs()];
    }
    return now;
  }

  log() {
    return read(join(this.setting.home, "output.log"));
  }

  /** The processes of its session, and their descendants. */
  #tree() {
    if (!this.#child) return [];
    const all = readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && status(Number(name))) || []);
    const tree = new Set(all.filter(({ session }) => session === this.#child.pid));
    for (const { pid } of tree) for (const other of all) if (other.parent === pid) tree.add(other);
    return [...tree];
  }
}

/** Asks ever less often, so that waiting adds about 2% and takes no CPU from a slow start. */
export async function poll(found, limitMs) {
  for (const began = performance.now(); ; ) {
    const [given, waited] = [await found(), performance.now() - began];
    if (given || waited > limitMs) return given;
    await sleep(Math.min(waited / 50, 100));
  }
}

function status(pid) {
  const stat = read(`/proc/${pid}/stat`);
  if (!stat) return;
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  return { pid, alive: fields[0] !== "Z", parent: Number(fields[1]), session: Number(fields[3]), ticks };
}

/** A process may end at any moment, here and in `send`. */
function read(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function send(pids, signal) {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}
