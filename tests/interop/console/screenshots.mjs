// Pictures of every view, to look at. Further arguments pick views, or looks such as `wide-light-en`.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openPage, startBrowser, until } from "./harness.mjs";
import { startTeam } from "./team.mjs";

const [folder, ...only] = process.argv.slice(2);
const { service, useTelegram } = await startTeam({ pace: 1000, gates: ["churn"] });
const browser = await startBrowser();

await Promise.all([
  useTelegram(),
  service.ask("规划", "Please forecast next quarter's demand"),
  service.ask("blog", "/save notes.md Draft the release notes"),
  service.ask("general", "How does our pricing compare with the market? I need a brief by noon."),
]);
await service.say("general", "Please check whether annual customers churn less");
await service.say("ops", "Please count the rows of the export");
await service.api("/schedules", { name: "Morning brief", cron: "0 9 * * 1-5", message: "Brief me on yesterday", to: "general" });
const run = await service.api("/runs", { workflow: "release" });
await until("both approvals", async () => (await service.api("/approvals")).length === 2);
const brief = (await service.api("/tasks")).find((task) => task.title.includes("pricing brief"));

const VIEWS = {
  room: "rooms/general",
  "room-approval": "rooms/ops",
  "room-empty": "rooms/new",
  board: "tasks",
  requests: "requests",
  timeline: `requests/${brief.requestId}`,
  task: `tasks/${brief.id}`,
  team: "agents",
  agent: "agents/research",
  sessions: "agents/coordinator/sessions",
  session: "sessions/agent:coordinator:web:group:general",
  tools: "agents/writer/tools",
  files: "agents/coordinator/files",
  prompt: "agents/coordinator/prompt/agent:coordinator:web:group:general",
  routing: "routing",
  try: "routing/try",
  channels: "routing/channels",
  pairing: "routing/pairing",
  deliveries: "routing/deliveries",
  runs: "workflows",
  run: `runs/${run.id}`,
  schedules: "schedules",
  hub: "hub",
  "hub-file": "hub/shared/notes.md",
  usage: "usage",
};
const SIZES = {
  wide: { viewport: { width: 1280, height: 970 } },
  narrow: { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true },
};
const picked = (name, all) => only.includes(name) || !only.some((word) => all.includes(word));
const looks = Object.keys(SIZES).flatMap((size) => ["light-en", "light-zh", "dark-en", "dark-zh"].map((rest) => `${size}-${rest}`));

for (const look of looks.filter((look) => picked(look, looks))) {
  const [size, colorScheme, locale] = look.split("-");
  const page = await openPage(browser, service, { ...SIZES[size], colorScheme, locale, reducedMotion: "reduce" });
  const shoot = (name) => sleep(150).then(() => page.screenshot({ path: join(folder, `${name}-${look}.png`) }));
  for (const name of Object.keys(VIEWS).filter((name) => picked(name, Object.keys(VIEWS)))) {
    await page.mouse.move(0, 0);
    await page.show(VIEWS[name]);
    if (name === "routing") await page.locator("summary", { hasText: "明天" }).click();
    if (name === "try") await page.locator("[name=peerId]").fill("blog").then(() => page.keyboard.press("Enter"));
    if (name === "room-empty") await page.locator("textarea").pressSequentially("@");
    await shoot(name);
  }
  await page.locator(".brand button").click();
  await shoot("settings");
  await page.locator("dialog .row > .button").click();
  await shoot("sign-in");
  if (page.problems.length) console.error(page.problems);
  await page.close();
}
await browser.close();
process.exit();
