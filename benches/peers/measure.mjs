// Takes every figure of one entrant.

import { poll } from "./entrant.mjs";
import { request } from "./team.mjs";
import { cost, delegate } from "./tokens.mjs";

export const CONVERSATIONS = 16;

/** A measure is repeated `most` times, or for `seconds` if that ends sooner, but always `least` times. */
export const SIZES = {
  full: {
    starts: { least: 1, most: 15, seconds: 4 },
    delegations: { least: 3, most: 101, seconds: 4 },
    rounds: { least: 1, most: 7, seconds: 8 },
    turns: { least: 3, most: 25, seconds: 8 },
    recoverySeconds: 10,
  },
  quick: {
    starts: { least: 0, most: 0 },
    delegations: { least: 1, most: 1 },
    rounds: { least: 1, most: 1 },
    turns: { least: 1, most: 1 },
    recoverySeconds: 2,
  },
};

/** Fills `figures` step by step, so that a failure leaves the earlier ones. */
export async function measure(entrant, size, count, figures) {
  // The first start makes its files and warms the caches. Only a quick run reports it.
  const first = await entrant.start();
  const starts = await repeat(size.starts, async () => {
    await entrant.stop();
    return entrant.start();
  });
  figures.start = median(starts) ?? first;
  await entrant.settle();
  figures.idleMb = entrant.memoryMb();

  // These also warm it up for the delegations that are timed.
  for (const tasks of [1, 3]) {
    const { calls, tokens } = await cost(entrant, tasks, count);
    Object.assign(figures, { [`calls${tasks}`]: calls, [`tokens${tasks}`]: tokens });
  }

  // Before the timed delegations, whose number varies, so that memory follows about the same work.
  const rounds = await repeat(size.rounds, () => load(entrant, size));
  for (const key of ["turnsASecond", "cpuMs", "driverMs"]) figures[key] = median(rounds.map((round) => round[key]));
  Object.assign(figures, { loadedMb: rounds[0].memoryMb, turns: rounds[0].turns });

  const timed = async () => (await delegate(entrant, await entrant.greet(), 1)).ms;
  figures.resultMs = median(await repeat(size.delegations, timed));

  if (!entrant.setting.trimmed) figures.recoveryMs = await crash(entrant, size);
}

async function load(entrant, size) {
  const conversations = await Promise.all(Array.from({ length: CONVERSATIONS }, () => entrant.greet()));
  const before = await entrant.settle();
  const [began, driver] = [performance.now(), process.cpuUsage()];
  const taken = await Promise.all(conversations.map(({ turn }) => repeat(size.turns, (number) => turn(number + 1))));
  const [took, { user, system }, turns] = [performance.now() - began, process.cpuUsage(driver), taken.flat().length];
  const cpuMs = ((await entrant.settle()) - before) / turns;
  const memoryMb = entrant.memoryMb();
  for (const { close } of conversations) close();
  return { turns, turnsASecond: (turns / took) * 1e3, cpuMs, driverMs: (user + system) / 1e3 / turns, memoryMb };
}

/** The ms from a restart after `kill -9` until the coordinator has the result, with no further message. */
async function crash(entrant, size) {
  await entrant.settle();
  const conversation = await entrant.open();
  const job = Object.assign(entrant.model.delegate(1), { hanging: true });
  const cutOff = conversation.ask(request(1)).catch(() => {});
  await entrant.until(
    () => "the specialist's model call",
    () => job.hung,
  );
  // Whatever it saves a little late is saved by now.
  await entrant.settle();
  await entrant.stop("SIGKILL");
  await cutOff;
  job.hanging = false;
  const restarted = performance.now();
  entrant.launch();
  await entrant.until(
    () => "its port",
    () => job.doneAt || entrant.listens(),
  );
  return ((await poll(() => job.doneAt, size.recoverySeconds * 1e3)) ?? Infinity) - restarted;
}

async function repeat({ least, most, seconds = 0 }, once) {
  const [samples, end] = [[], performance.now() + seconds * 1e3];
  while (samples.length < least || (samples.length < most && performance.now() < end)) {
    samples.push(await once(samples.length));
  }
  return samples;
}

const median = (samples) => samples.toSorted((one, other) => one - other)[samples.length >> 1];
