// Four ordinary jobs, and what each costs beyond writing every result and answer once and reading every file once.
//
// The model checks that it was shown what each step needs, so a contestant cannot save tokens by leaving that out.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Bill } from "./bill.mjs";
import { withEntrant } from "./entrant.mjs";
import { ANSWER, COORDINATOR, request, result, SPECIALISTS, TASK, write } from "./team.mjs";

/** Texts are sized in tokens. `target` is for these sizes. */
export const JOBS = {
  chain: { run: chain, sizes: { steps: 5, report: 1000, answer: 200 }, target: 18_000 },
  week: { run: week, sizes: { requests: 40, report: 1000, answer: 200 }, target: 420_000 },
  long: { run: long, sizes: { files: 120, file: 1500, window: 200_000 }, target: 500_000 },
  mcp: { run: mcp, sizes: { tools: 90 }, target: 7000 },
};

/** Tokens that the model writes when it is asked for a summary. */
const SUMMARY = 400;
const WORDS =
  `the of and to in is that for on with as by at from market price order report team week cost growth customer
  product supply region figure quarter plan risk review result change demand share rose fell stayed new last`.split(
    /\s+/,
  );

/** The contestant did not give the model what the job needs. */
class Unfinished extends Error {}

/** Gives `{overhead, calls}`, with `why` in their place if it did not finish, or nothing if it cannot be set up. */
export async function runJob(contestant, name, sizes, options, encode) {
  if (sizes.tools && (!contestant.takesMcp || options.trimmed)) return;
  return withEntrant(contestant, { ...options, job: sizes }, async (entrant) => {
    await entrant.start();
    const job = new Job(entrant, await entrant.open(), encode, sizes.window);
    try {
      const needed = await JOBS[name].run(job, sizes);
      await entrant.settle();
      return { overhead: job.bill.overhead(needed), calls: job.bill.calls };
    } catch (error) {
      if (!(error instanceof Unfinished)) throw error;
      return { why: error.message };
    } finally {
      job.conversation.close();
    }
  });
}

/** Each step needs the whole report of the one before. Without a plan, the coordinator pastes it into the task. */
async function chain(job, { steps, report, answer }) {
  const { assign, plan } = job.script;
  const reports = Array.from({ length: steps }, (_, step) => job.prose(`Report ${step + 1}.`, report));
  const tasks = reports.map((_, step) => ({
    agent: SPECIALISTS[step % SPECIALISTS.length],
    task: `Do step ${step + 1} of the market study, building on the step before.`,
  }));
  let [given, done] = [0, 0];
  await job.ask(`Have your team make the market study, in ${steps} steps.`, {
    specialist(body) {
      if (done > 0) job.need(body, reports[done - 1], `step ${done + 1} got no input`);
      return job.report(reports[done++]);
    },
    coordinator(body) {
      if (given > 0 && !job.holds(body, reports[given - 1])) return job.wait(body);
      if (given === steps) return job.finish(job.prose("The study.", answer));
      if (plan) {
        given = steps;
        return plan(tasks);
      }
      const { agent, task } = tasks[given];
      return [assign(agent, [task, reports[given++ - 1]].join("\n").trim(), body)];
    },
  });
  return { output: steps * report + answer };
}

/** One conversation, whose requests are too far apart for a provider's cache. */
async function week(job, { requests, report, answer }) {
  for (let number = 1; number <= requests; number++) {
    const found = job.prose(`Report ${number}.`, report);
    job.bill.expireCache();
    await job.delegate(`Request ${number}: what has changed in region ${number} this week?`, {
      task: `Find out what has changed in region ${number} this week.`,
      specialist: () => job.report(found),
      report: found,
      answer: job.prose(`Answer ${number}.`, answer),
    });
  }
  return { output: requests * (report + answer) };
}

/** One task reads a file in each step. */
async function long(job, { files, file }) {
  const { contestant, setting } = job.entrant;
  const path = (number) => `notes/${number}.md`;
  const texts = Array.from({ length: files }, (_, number) => job.prose(`File ${number + 1}.`, file));
  for (const [at, text] of texts.entries())
    write(join(contestant.workspace(setting.home, SPECIALISTS[0]), path(at + 1)), text);
  const report = "I have read every file, and they agree.";
  let read = 0;
  await job.delegate(`Have the ${files} notes read.`, {
    task: `Read each of the ${files} files in notes/, and say whether they agree.`,
    specialist(body) {
      if (read > 0) job.need(body, texts[read - 1], `file ${read} was not shown whole`);
      return read < files ? [job.script.read(path(++read), body)] : job.report(report);
    },
    report,
    answer: ANSWER,
  });
  return { input: files * file, output: job.tokens(report) + job.tokens(ANSWER) };
}

/** One delegation that needs none of the team's MCP tools. */
async function mcp(job) {
  await job.delegate(request(1), {
    task: TASK,
    specialist: () => job.report(result(1)),
    report: result(1),
    answer: ANSWER,
  });
  if (!existsSync(mcpServer(job.entrant.setting).args.at(-1))) throw new Unfinished("it never listed the MCP tools");
  return { output: job.tokens(result(1)) + job.tokens(ANSWER) };
}

/** How to start the MCP server of a setting's job, if it has one. */
export function mcpServer({ home, job }) {
  if (!job?.tools) return;
  const program = new URL("mcp-server.mjs", import.meta.url).pathname;
  return { command: process.execPath, args: [program, String(job.tools), join(home, "tmp/listed")] };
}

/** Plays the model for one conversation, and keeps its bill. */
class Job {
  #seed = 1;
  #summaries = 0;
  #hasPaged = false;
  /** Of the request in progress. */
  #roles;
  #done;
  #failure;

  constructor(entrant, conversation, encode, window = Infinity) {
    Object.assign(this, { entrant, conversation, encode, window, script: entrant.contestant.script });
    this.bill = new Bill(encode);
    entrant.model.play(this);
  }

  /** Sends one request, which `roles` answer, and waits until the coordinator has finished. */
  async ask(text, roles) {
    [this.#roles, this.#done] = [roles, false];
    await this.conversation.ask(text).catch((error) => {
      this.#failure ??= new Unfinished(error.message.slice(0, 200));
    });
    await this.entrant.until(
      () => `the answer to "${text}"`,
      () => this.#done || this.#failure,
    );
    if (this.#failure) throw this.#failure;
  }

  /** A request that takes one task. */
  delegate(text, { task, specialist, report, answer }) {
    let given = false;
    const coordinator = (body) => {
      if (given) return this.holds(body, report) ? this.finish(answer) : this.wait(body);
      given = true;
      return [this.script.assign(SPECIALISTS[0], task, body)];
    };
    return this.ask(text, { specialist, coordinator });
  }

  /** For the model server. */
  reply(body) {
    this.inputTokens = this.bill.request(body);
    if (this.inputTokens > this.window) return { tooLong: this.window };
    const reply = this.#choose(body);
    this.bill.reply(reply);
    return reply;
  }

  #choose(body) {
    const { isSpecialist = ({ model }) => model !== COORDINATOR } = this.script;
    if (!body.tools?.length) {
      const wantsSummary = /summar/i.test(JSON.stringify(body.messages));
      return wantsSummary ? this.prose(`Summary ${++this.#summaries}.`, SUMMARY) : ANSWER;
    }
    if (this.#done || this.#failure) return ANSWER;
    const nextPage = this.script.nextPage?.(body);
    this.#hasPaged ||= Boolean(nextPage);
    if (nextPage) return [nextPage];
    return (isSpecialist(body) ? this.#roles.specialist : this.#roles.coordinator)(body);
  }

  /** Whether a request shows all of a text. Where the model has read on to the last page, its two ends say so. */
  holds({ messages }, text) {
    const shown = JSON.stringify(messages);
    const parts = this.#hasPaged ? [text.slice(0, 30), text.slice(-30)] : [text];
    return parts.every((part) => shown.includes(part));
  }

  need(body, text, why) {
    if (!this.holds(body, text)) this.#failure ??= new Unfinished(why);
  }

  report(text) {
    return this.script.report?.(text) ?? text;
  }

  wait(body) {
    if (this.script.wait) return this.script.wait(body);
    this.#failure ??= new Unfinished("the coordinator did not get the whole result");
    return ANSWER;
  }

  finish(answer) {
    this.#done = true;
    return answer;
  }

  tokens(text) {
    return this.encode(text).length;
  }

  /** A line of so many tokens that starts with `title`, the same in each run. Each word is one token. */
  prose(title, tokens) {
    const word = () => {
      this.#seed = (this.#seed * 48_271) % 2_147_483_647;
      return WORDS[this.#seed % WORDS.length];
    };
    return [title, ...Array.from({ length: Math.max(0, tokens - this.tokens(title)) }, word)].join(" ");
  }
}
