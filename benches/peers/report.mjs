// The tables, in Markdown. A result is `{name, setUps}`, with the figures of the default set-up and the trimmed one.

import { JOBS } from "./jobs.mjs";
import { CONVERSATIONS } from "./measure.mjs";
import { TOKEN_TARGETS } from "./tokens.mjs";

/** `limits` has one for each set-up. `times` is the lead to have over the best figure of any peer in any set-up. */
const ROWS = [
  { what: "Model calls, one delegation", key: "calls1", limits: [3, 3] },
  { what: "Model calls, fan-out of 3", key: "calls3", limits: [5, 5] },
  { what: "Input tokens, one delegation", key: "tokens1", limits: TOKEN_TARGETS[1] },
  { what: "Input tokens, fan-out of 3", key: "tokens3", limits: TOKEN_TARGETS[3] },
  { what: "Request until the coordinator has the result, ms", key: "resultMs", times: 5 },
  { what: `Turns a second, ${CONVERSATIONS} conversations`, key: "turnsASecond", times: 10, more: true },
  { what: "CPU a turn, ms", key: "cpuMs", times: 20 },
  { what: "Memory idle, MB", key: "idleMb", times: 2 },
  { what: "Memory after that load, MB", key: "loadedMb", times: 3 },
  { what: "Start until first reply, ms", key: "start", times: 2 },
  { what: "`kill -9` during a task: restart until the result, unprompted, ms", key: "recoveryMs", limits: [1000] },
  { what: "Turns in that load", key: "turns" },
  { what: "CPU a turn of the load generator and the model, ms", key: "driverMs" },
];

/** `sizes` has those of each job that was run. A target holds only for the usual ones. */
export function reportJobs(ours, peers, sizes) {
  const all = [...peers, ours];
  const heading = [
    "Overhead, model calls (trimmed)",
    ...all.map(({ name }) => name),
    "Times the best peer",
    "Target",
    "Met",
  ];
  const cell = (job) => (job?.why ? "did not finish" : job ? `${shown(job.overhead)}, ${job.calls}` : "–");
  const rows = Object.keys(sizes).map((name) => {
    const overheads = ({ setUps }) => setUps.map((figures) => figures[name]?.overhead);
    const [lead] = judge({ times: 1 }, overheads(ours), peers.map(overheads));
    const cells = all.map(
      ({ setUps: [usual, trimmed] }) => cell(usual[name]) + (trimmed[name] ? ` (${cell(trimmed[name])})` : ""),
    );
    const { target, sizes: usual } = JOBS[name];
    const changed = Object.entries(sizes[name]).filter(([key, size]) => size !== usual[key]);
    const verdict = changed.length > 0 ? ["", ""] : [`≤ ${shown(target)}`, overheads(ours)[0] <= target ? "yes" : "NO"];
    return [[`\`${name}\``, ...changed.map((size) => size.join(" "))].join(", "), ...cells, lead, ...verdict];
  });
  return markdown(heading, rows).join("\n");
}

const markdown = (heading, rows) =>
  [heading, heading.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);

export function report(ours, peers, judged) {
  const all = [...peers, ours];
  const heading = ["Default set-up (trimmed)", ...all.map(({ name }) => name), "Times the best peer", "Target", "Met"];
  const figuresOf = ({ setUps }, key) => setUps.map((figures) => figures[key]);
  const rows = ROWS.map((row) => {
    const theirs = peers.map((peer) => figuresOf(peer, row.key));
    const [lead, target, met] = judge(row, figuresOf(ours, row.key), theirs);
    const verdict = met === undefined || !judged ? "n/a" : met ? "yes" : "NO";
    return [row.what, ...all.map((result) => pair(figuresOf(result, row.key))), lead, target, target && verdict];
  });
  const table = markdown(heading, rows);
  // The driver is one thread, and shares the cores with the contestant.
  const held = all.flatMap(({ name, setUps: [{ driverMs, turnsASecond }] }) => {
    const busy = (driverMs * turnsASecond) / 10;
    const note = `The load generator and the model took ${busy.toFixed(0)}% of a core, which held back ${name}'s turns a second.`;
    return busy > 25 ? ["", note] : [];
  });
  return [...table, ...held].join("\n");
}

/** How many times better than the best peer we are, the target, and whether every set-up of ours meets it. */
function judge({ limits, times, more }, ours, theirs) {
  if (!limits && !times) return ["", ""];
  const leads = ours.map((figure, setUp) => {
    const rivals = theirs.flatMap((figures) => (limits ? figures[setUp] : figures)).filter(Number.isFinite);
    if (figure === undefined || rivals.length === 0) return undefined;
    return more ? figure / Math.max(...rivals) : Math.min(...rivals) / figure;
  });
  if (limits) return [pair(leads), `≤ ${pair(limits)}`, limits.every((limit, setUp) => ours[setUp] <= limit)];
  return [pair(leads), `${times} times`, leads.includes(undefined) ? undefined : leads.every((lead) => lead >= times)];
}

function pair([usual, trimmed]) {
  return trimmed === undefined || shown(trimmed) === shown(usual)
    ? shown(usual)
    : `${shown(usual)} (${shown(trimmed)})`;
}

function shown(figure) {
  if (figure === undefined) return "–";
  if (figure === Infinity) return "no result";
  return figure.toLocaleString("en", { maximumFractionDigits: figure >= 100 ? 0 : figure >= 10 ? 1 : 2 });
}
