// Runs the same team, model and work on clawcrew and its peers, and prints the tables. See docs/performance.md.

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readlinkSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import * as clawcrew from "./contestants/clawcrew.mjs";
import * as nanobot from "./contestants/nanobot.mjs";
import * as openclaw from "./contestants/openclaw.mjs";
import * as zeroclaw from "./contestants/zeroclaw.mjs";
import { withEntrant } from "./entrant.mjs";
import { JOBS, runJob } from "./jobs.mjs";
import { measure, SIZES } from "./measure.mjs";
import { report, reportJobs } from "./report.mjs";
import { tokenCounter, tokenizer } from "./tokens.mjs";

const PEERS = { openclaw, zeroclaw, nanobot };

function refuse(message) {
  console.error(message);
  process.exit(2);
}

/** `week` or `week:requests=80,answer=500`, as `[name, sizes]`. */
function jobOf(option) {
  const [name, ...changes] = option.split(/[:,]/);
  if (!Object.hasOwn(JOBS, name)) refuse(`There is no job "${name}": choose from ${Object.keys(JOBS).join(", ")}.`);
  const sizes = { ...JOBS[name].sizes };
  for (const [key, size] of changes.map((change) => change.split("="))) {
    if (!Object.hasOwn(sizes, key) || !/^[1-9]\d*$/.test(size)) {
      refuse(
        `${name} takes whole numbers for ${Object.keys(sizes).join(", ")}, as in ${name}:${Object.keys(sizes)[0]}=8.`,
      );
    }
    sizes[key] = Number(size);
  }
  return [name, sizes];
}

const flags = { quick: { type: "boolean" }, job: { type: "string", multiple: true } };
const { values, positionals } = parseArgs({ options: flags, allowPositionals: true });
const quickJobs = ["chain:steps=2", "week:requests=2", "long:files=2", "mcp"];
const jobs = Object.fromEntries((values.job ?? (values.quick ? quickJobs : Object.keys(JOBS))).map(jobOf));
const { CLAWCREW_BIN, PEERS_DIR, OUTER_NETWORK } = process.env;
if (!CLAWCREW_BIN || !existsSync(CLAWCREW_BIN)) refuse("Set CLAWCREW_BIN to a release build of clawcrew.");
if (!PEERS_DIR || !existsSync(join(PEERS_DIR, "node"))) refuse("Set PEERS_DIR, and run benches/peers/install.");
const unknown = positionals.find((name) => name !== "clawcrew" && !Object.hasOwn(PEERS, name));
if (unknown) refuse(`There is no contestant "${unknown}": choose from clawcrew, ${Object.keys(PEERS).join(", ")}.`);

// The peers try to reach the internet, so everything runs in a network namespace that has only loopback.
const network = readlinkSync("/proc/self/ns/net");
if (!OUTER_NETWORK || OUTER_NETWORK === network) {
  const args = [...(process.getuid() === 0 ? [] : ["--map-root-user"]), "--net", process.execPath];
  const options = { stdio: "inherit", env: { ...process.env, OUTER_NETWORK: network } };
  const { status, error } = spawnSync("unshare", [...args, ...process.argv.slice(1)], options);
  if (error) refuse(`This needs Linux and \`unshare\`: ${error.message}`);
  process.exit(status ?? 1);
}
execFileSync("ip", ["link", "set", "lo", "up"], { env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } });
// Through `exit`, where the running contestant is ended.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const peers = resolve(PEERS_DIR);
const encode = tokenizer(join(peers, "node"));
const count = tokenCounter(encode);
const [began, notes] = [performance.now(), []];

async function run(contestant) {
  const setUps = [{}, {}];
  for (const [at, setUp] of ["default", "trimmed"].entries()) {
    console.error(`${Math.round((performance.now() - began) / 1e3)} s: ${contestant.name}, ${setUp}`);
    const take = (entrant) => measure(entrant, values.quick ? SIZES.quick : SIZES.full, count, setUps[at]);
    const options = { peers, trimmed: at === 1 };
    const failed = (error) => {
      console.error(error.message);
      notes.push(`${contestant.name} failed in its ${setUp} set-up, so some of its figures are missing.`);
      process.exitCode = 1;
    };
    if (!values.job) await withEntrant(contestant, options, take).catch(failed);
    for (const [name, sizes] of Object.entries(jobs)) {
      setUps[at][name] = await runJob(contestant, name, sizes, options, encode).catch(failed);
      const why = setUps[at][name]?.why;
      if (why) notes.push(`${contestant.name}, ${setUp}, did not finish \`${name}\`: ${why}.`);
    }
  }
  return { name: contestant.name, setUps };
}

const [ours, theirs] = [await run(clawcrew), []];
for (const [id, peer] of Object.entries(PEERS)) {
  if (positionals.length > 0 && !positionals.includes(id)) notes.push(`${peer.name} was not asked for.`);
  else if (existsSync(peer.program(peers))) theirs.push(await run(peer));
  else notes.push(`${peer.name} was skipped: it is not installed. Run \`benches/peers/install ${id}\`.`);
}
const seconds = Math.round((performance.now() - began) / 1e3);
notes.push(`${availableParallelism()} cores of ${cpus()[0].model}; the run took ${seconds} s.`);
const tables = [reportJobs(ours, theirs, jobs), ...(values.job ? [] : [report(ours, theirs, !values.quick)])];
console.log([...tables, ...notes].join("\n\n"));
