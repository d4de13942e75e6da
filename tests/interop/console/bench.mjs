// How long each view takes to open with 10,000 tasks and a room of 10,000 messages. An argument sets another number.
import { cpus } from "node:os";
import { Service, openPage, startBrowser, startModel } from "./harness.mjs";
import { ANSWER } from "./team.mjs";

const SIZE = Number(process.argv[2] ?? 10_000);
const [LIMIT_MS, ROUNDS, BATCH] = [300, 5, 100];

let serial = 0;
const model = await startModel(({ agent, asked }) => {
  if (agent !== "coordinator") return { text: "The figures agree with their sources." };
  const count = /hand out (\d+)$/.exec(asked)?.[1];
  const spawn = () => ["sessions_spawn", { agentId: "research", task: `Check the figures of report ${++serial}` }];
  return count ? { calls: Array.from({ length: Number(count) }, spawn) } : { text: ANSWER };
});
const service = await new Service(model, { defaults: { subagents: { maxChildrenPerAgent: BATCH } } }).start();
let wide;
while (serial < SIZE) {
  wide = await service.ask("general", `hand out ${BATCH}`);
  await service.say("general", "/new");
}
// The page that opens is a conversation: questions, cards and answers in Markdown.
for (let turn = 0; turn < 15; turn++) await service.ask("general", "hand out 1");
const [[task], [room]] = [await service.api("/tasks?limit=1"), await service.api("/rooms")];
console.log(`${task.id.slice(1)} tasks, ${room.messages} messages in the room, ${cpus().length} × ${cpus()[0].model}`);

/** Each with something that only its data draws. */
const VIEWS = [
  ["Room", "rooms/general", ".delegation"],
  ["Board", "tasks", ".task"],
  ["Requests", "requests", "tbody tr"],
  [`Timeline of ${BATCH} tasks`, `requests/${wide}`, ".lane"],
  ["Task", `tasks/${task.id}`, ".entry"],
  ["Agents", "agents", ".node"],
  ["Sessions", "agents/research/sessions", "tbody tr"],
  ["Prompt", "agents/coordinator/prompt", ".split"],
  ["Routing", "routing", ".routed"],
  ["Workflows", "workflows", ".empty"],
  ["Usage", "usage", ".plot"],
];

/** In the page: resolves with its clock once the view is complete and has been painted. */
function defineDrawn() {
  window.drawn = (mark) =>
    new Promise((resolve) => {
      const look = () => {
        const done = document.querySelector(`main ${mark}`) && !document.querySelector("[aria-busy=true]");
        if (done) setTimeout(() => resolve(performance.now()));
        else requestAnimationFrame(look);
      };
      requestAnimationFrame(look);
    });
}

const browser = await startBrowser();
const page = await openPage(browser, service);
await page.addInitScript(defineDrawn);
await page.evaluate(defineDrawn);
const median = (times) => Math.round(times.sort((a, b) => a - b)[times.length >> 1]);
const rows = {};
for (const [name, address, mark] of VIEWS) {
  const [opened, reloaded] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await page.show("routing/try");
    const open = async ([address, mark]) => {
      const start = performance.now();
      location.hash = `#/${address}`;
      return (await window.drawn(mark)) - start;
    };
    opened.push(await page.evaluate(open, [address, mark]));
  }
  for (let round = 0; round < 3; round++) {
    await page.reload({ waitUntil: "commit" });
    reloaded.push(await page.evaluate((mark) => window.drawn(mark), mark));
  }
  rows[name] = { "opens, median ms": median(opened), "worst ms": Math.round(Math.max(...opened)), "page reload, median ms": median(reloaded) };
}
console.table(rows);
await browser.close();
const slow = Object.keys(rows).filter((name) => rows[name]["opens, median ms"] >= LIMIT_MS);
console.log(slow.length ? `Over ${LIMIT_MS} ms: ${slow.join(", ")}` : `Every view opens in under ${LIMIT_MS} ms.`);
process.exit(slow.length ? 1 : 0);
