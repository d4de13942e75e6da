// The console, as a person uses it. The tests share one service and each has a room of its own.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { text as readText } from "node:stream/consumers";
import { after, test } from "node:test";
import { listen, openPage, Service, startBrowser, startModel, until } from "./harness.mjs";
import { startTeam } from "./team.mjs";

const { service, gates, useTelegram } = await startTeam({ gates: ["stream", "apples", "pears", "plums"] });
const browser = await startBrowser();
after(async () => {
  await browser.close();
  await service.kill();
  // Model calls that wait at a gate would keep the process alive.
  setTimeout(() => process.exit(), 1000).unref();
});

/** A test with a signed-in page, which must throw nothing, break no policy and ask no other host. */
function visit(name, address, body, options) {
  test(name, async () => {
    const page = await openPage(browser, service, options);
    try {
      if (address) await page.show(address);
      await body(page);
      assert.deepEqual(page.problems, []);
    } catch (error) {
      console.error(page.problems, await page.locator("body").innerText(), service.log);
      throw error;
    } finally {
      await page.close();
    }
  });
}

const see = (within, text) => within.getByText(text).first().waitFor();
const press = (within, name) => within.getByRole("button", { name, exact: true }).first().click();
const follow = (within, name) => within.getByRole("link", { name }).first().click();
const card = (page) => page.getByRole("article", { name: /^Task / });

async function say(page, text) {
  await page.getByRole("textbox").fill(text);
  await page.keyboard.press("Enter");
  await until("the box to clear", async () => (await page.getByRole("textbox").inputValue()) === "");
}

const link = service.run("console");
visit("the printed link signs in once, and leaves no secret behind", null, async (page) => {
  await see(page, "Ask the team for something");
  assert.equal(page.url(), `${service.url}/#/`);
  assert.ok(!service.log.includes(service.token));
  const second = await openPage(browser, service, { link });
  await see(second, "That link is used or too old");
  await second.getByLabel("gateway token").fill("wrong");
  await press(second, "Sign in");
  await see(second, "That is not the token");
  await second.getByLabel("gateway token").fill(service.token);
  await press(second, "Sign in");
  await press(second, "Settings");
  await press(second, "Sign out");
  await second.reload();
  await see(second, "Sign in to clawcrew");
  await second.close();
}, { link });

visit("a delegation is a live card, and then the answer comes", "rooms/orchard", async (page) => {
  await say(page, "Please weigh the apples");
  await see(card(page), "Running");
  await see(page, "Coordinator is working on");
  gates.apples.open();
  await see(card(page), "Completed");
  await see(page.locator(".message"), "all is well.");
  assert.equal(await card(page).count(), 1);
  await page.getByText("Coordinator is working on").waitFor({ state: "detached" });
});

visit("a reply shows while it is written, and once when it is done", "rooms/live", async (page) => {
  await say(page, "stream and it ends.");
  await see(page, "It starts,");
  gates.stream.open();
  await page.getByText("writing…").waitFor({ state: "detached" });
  await see(page, "It starts, and it ends.");
  assert.equal(await page.getByText("It starts,").count(), 1);
});

visit("a tree of tasks has a timeline, reports, transcripts and artifacts", "rooms/pricing", async (page) => {
  await say(page, "How is our pricing?");
  await page.getByRole("cell", { name: "Market median" }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "pricing-brief.md" }).first().click()]);
  assert.equal(download.suggestedFilename(), "pricing-brief.md");
  assert.match(await readText(await download.createReadStream()), /^# Pricing/);
  await follow(page, "Write the pricing brief");
  await see(page, "The brief is written and reviewed.");
  await see(page.locator(".entry"), "sessions_spawn");
  await follow(page, "Timeline");
  await page.getByRole("img", { name: "Model call failed" }).waitFor();
  const names = await page.locator(".who .agent .clip").allInnerTexts();
  assert.deepEqual(names, ["Coordinator", "Researcher", "Writer", "Reviewer"]);
});

for (const [button, outcome] of [["Approve", "the command said 42"], ["Deny", "denied it"]]) {
  visit(`a command waits for ${button}`, `rooms/${button}`, async (page) => {
    await say(page, "Please count the rows");
    const approval = page.getByRole("article", { name: /^Approval/ });
    await see(approval, "seq 1 42 | wc -l");
    await until("the title to count it", async () => (await page.title()).startsWith("(1)"));
    await press(approval, button);
    await see(page.locator(".message"), outcome);
    await approval.waitFor({ state: "detached" });
  });
}

visit("an agent's question is answered with an option, in words, or by a message for its task", "rooms/asks", async (page) => {
  const question = page.getByRole("article", { name: /^Question/ });
  const askFor = async (text) => {
    await question.waitFor({ state: "detached" });
    await service.api("/rooms/asks/messages", { sender: "ann", text });
  };
  await askFor("Please choose a format");
  await see(question, "Which *format*?");
  await press(question, "Word");
  await see(page.locator(".message"), "answered: Word");
  await askFor("Please pick a format");
  await question.getByLabel("Your answer").fill("幻灯片");
  await press(question, "Answer");
  await see(page.locator(".message"), "answered: 幻灯片");
  await askFor("Please find a format");
  await question.getByRole("link", { name: /^t\d+$/ }).click();
  await page.getByLabel("A message for this task").fill("plain text");
  await press(page, "Send");
  await see(page.locator(".about"), "Completed");
  await see(page, "answered: plain text");
});

visit("an approval shows its question exactly", null, async (page) => {
  const question = String.raw`Run rm *a* __b__ \; [c](d)?`;
  service.write("workflows/sure.json", JSON.stringify({ steps: [{ id: "sure", approval: question }] }));
  await page.show(`runs/${(await service.api("/runs", { workflow: "sure" })).id}`);
  const shown = await page.locator(".question").innerText();
  await press(page, "Deny");
  await page.locator(".question").waitFor({ state: "detached" });
  assert.equal(shown, question);
});

visit("a message whose answer was lost is not sent twice, also after a look elsewhere", "rooms/lost", async (page) => {
  const loseAnswer = (route) => route.fetch().then(() => route.abort());
  await page.route("**/rooms/lost/messages", loseAnswer, { times: 1 });
  await page.getByRole("textbox").fill("say once");
  await press(page, "Send");
  await see(page.getByRole("alert"), "does not answer");
  await follow(page, "Usage");
  await page.getByRole("heading", { name: "Usage" }).waitFor();
  await page.show("rooms/lost");
  await press(page, "Send");
  await until("the box to clear", async () => (await page.getByRole("textbox").inputValue()) === "");
  const said = async () => (await service.api("/rooms/lost/messages")).filter((it) => it.kind === "user").length;
  assert.equal(await said(), 1);
  await say(page, "say once");
  assert.equal(await said(), 2);
});

visit("a file that is attached while a message is on its way stays for the next", "rooms/late", async (page) => {
  const attach = (route) => page.locator("[type=file]").setInputFiles({ name: "late.txt", mimeType: "text/plain", buffer: Buffer.from("x") }).then(() => route.continue());
  await page.route("**/rooms/late/messages", attach, { times: 1 });
  await say(page, "say first");
  assert.equal(await page.getByRole("button", { name: "Remove late.txt" }).count(), 1);
});

visit("a read that got no answer is repeated", null, async (page) => {
  // No event outdates this route, so only the view and a new connection ask for it unprompted.
  await page.route("**/files/TOOLS.md", (route) => route.abort(), { times: 2 });
  await page.show("agents/writer/files/TOOLS.md");
  await page.getByRole("textbox", { name: "TOOLS.md" }).waitFor();
});

visit("a task is cancelled and retried from the board", "tasks", async (page) => {
  await service.say("board", "Please weigh the pears");
  const column = (name) => page.getByRole("region", { name }).getByRole("article").filter({ hasText: "pears" });
  await press(column("In progress"), "Cancel");
  await see(column("Done"), "Cancelled");
  await press(column("Done"), "Retry");
  await see(column("In progress"), "Running");
  gates.pears.open();
  await see(column("Done"), "Completed");
  await page.getByLabel("Filter tasks").fill("PEARS");
  await until("the filter", async () => (await card(page).count()) === 2);
});

visit("the page catches up by itself after the service is killed", "rooms/restart", async (page) => {
  await say(page, "Please weigh the plums");
  await see(card(page), "Running");
  await service.kill();
  await see(page, "Reconnecting…");
  await page.getByRole("textbox").fill("say typed meanwhile");
  await press(page, "Send");
  await see(page.getByRole("alert"), "does not answer");
  // The page stays cut off until the work is done, so that it has to catch up.
  await page.route("**/api/**", (route) => route.abort());
  await service.start();
  gates.plums.open();
  await until("the answer", async () => (await service.api("/rooms/restart/messages")).some((it) => it.kind === "reply"));
  await page.unroute("**/api/**");
  await see(card(page), "Completed");
  await see(page.locator(".message"), "all is well.");
  await page.getByText("Reconnecting…").waitFor({ state: "detached" });
  await press(page, "Send");
  await page.getByText("typed meanwhile", { exact: true }).waitFor();
  await follow(card(page), "plums");
  await see(page, "Resumed after a restart");
});

visit("a tab that was hidden catches up when it is shown", "rooms/hidden", async (page) => {
  const setHidden = (value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  await say(page, "say before");
  await page.getByText("before", { exact: true }).waitFor();
  await page.evaluate(setHidden, true);
  // More than the page that is read on return.
  for (let line = 0; line < 35; line++) await service.say("hidden", "/tasks");
  await service.ask("hidden", "say meanwhile");
  await page.evaluate(setHidden, false);
  await page.getByText("meanwhile", { exact: true }).waitFor();
  // A read that was under way may have closed the gap.
  if (await page.getByRole("button", { name: "Show earlier" }).count()) await press(page, "Show earlier");
  await page.getByText("before", { exact: true }).waitFor();
  assert.equal(await page.getByText("/tasks", { exact: true }).count(), 35);
});

visit("markup from people, models and files is shown as text, and no image is fetched", null, async (page) => {
  const fetched = [];
  const other = await listen((request, response) => response.end(`${fetched.push(request.url)}`));
  const tags = `<img src="${other}/a" onerror="window.ran=1"><script>window.ran=1</script>`;
  const markdown = `![chart](${other}/b) [click](javascript:window.ran=1) [data](data:text/html,hi)\n\n<iframe src="${other}/c"></iframe>`;
  const room = "<b>room</b>";
  await service.ask(room, `say ${tags}\n\n${markdown}`, "<i>Eve</i>");
  const request = await service.ask(room, `Please read ${tags}`);
  const [task] = (await service.api(`/requests/${request}`)).tasks;
  service.write("workspaces/reviewer/TOOLS.md", tags);
  service.write("hub/shared/tags.md", `${tags}\n\n${markdown}`);
  const addresses = [`tasks/${task.id}`, "tasks", "requests", "routing", "agents/reviewer/prompt", "hub/shared/tags.md"];
  for (const address of [...addresses, `rooms/${encodeURIComponent(room)}`]) {
    await page.show(address);
    await see(page, `<img src="${other}/a"`);
    assert.equal(await page.locator("main :is(img, script, iframe, b), a[href^=javascript], a[href^=data]").count(), 0, address);
  }
  await see(page, "<i>Eve</i>");
  assert.equal(await page.getByRole("link", { name: "Image: chart" }).first().getAttribute("href"), `${other}/b`);
  assert.deepEqual([fetched, await page.evaluate(() => window.ran)], [[], undefined]);
});

visit("text that would stall a Markdown parser is shown as it is", "rooms/stall", async (page) => {
  for (const text of ["*a ".repeat(20_000), `${"- ".repeat(1000)}deep`, "[".repeat(20_000)]) await service.ask("stall", text);
  for (const end of ["\n", "\r", "\n\u00a0\n"]) await service.ask("stall", `${"|a".repeat(250)}\n${"|-".repeat(250)}\n${`a${end}`.repeat(250)}`);
  await service.ask("stall", "say **still** here");
  await page.locator("strong", { hasText: "still" }).first().waitFor();
  assert.equal(await page.locator("td").count(), 0);
});

visit("@ and / complete by keyboard, and every command is offered", "rooms/keys", async (page) => {
  const box = page.getByRole("textbox");
  await until("the box to have the focus", async () => {
    await page.keyboard.press("/");
    return box.evaluate((element) => element === document.activeElement);
  });
  await page.keyboard.type("@re");
  await page.getByRole("option").first().waitFor();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  assert.equal(await box.inputValue(), "@reviewer ");
  await box.fill("/");
  await page.getByRole("option").first().waitFor();
  const offered = await page.getByRole("option").locator("strong").allInnerTexts();
  const help = (await service.say("keys", "/help")).answer;
  assert.deepEqual([...new Set([...help.match(/(?<=^|\s)\/\w+/g), "/help"])].sort(), offered.sort());
  await page.keyboard.press("Escape");
  await page.getByRole("listbox").waitFor({ state: "detached" });
  await page.keyboard.press("Escape");
  await page.keyboard.press("6");
  await page.getByRole("heading", { name: "Usage" }).waitFor();
  await see(page, "Daily budget");
});

visit("an upload goes with its message, and comes back the same", "rooms/uploads", async (page) => {
  await page.locator("[type=file]").setInputFiles({ name: "数据.csv", mimeType: "text/csv", buffer: Buffer.from("a,b\n") });
  await say(page, "Here it is");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("log").getByRole("button", { name: "数据.csv" }).click()]);
  assert.equal(await readText(await download.createReadStream()), "a,b\n");
});

visit("a long room opens at its end, and pages back without losing the place", null, async (page) => {
  for (let line = 1; line <= 40; line++) await service.say("long", `/tasks ${line}.`);
  await page.show("rooms/long");
  const top = (text) => page.getByText(text).evaluate((element) => element.getBoundingClientRect().top);
  await until("the end to be in view", async () => (await top("/tasks 40.")) < 800);
  assert.equal(await page.getByText("/tasks 1.").count(), 0);
  await page.getByRole("button", { name: "Show earlier" }).scrollIntoViewIfNeeded();
  const before = await top("/tasks 12.");
  await press(page, "Show earlier");
  await see(page, "/tasks 1.");
  await until("the place to be kept", async () => Math.abs((await top("/tasks 12.")) - before) < 5);
});

visit("an agent's file is never saved over a change made meanwhile", "agents/writer/files/SOUL.md", async (page) => {
  const file = "workspaces/writer/SOUL.md";
  await page.getByRole("textbox").fill("Mine.");
  service.write(file, "Theirs.\r\n");
  await press(page, "Save");
  await see(page.locator(".note"), "Theirs.");
  assert.equal(service.read(file), "Theirs.\r\n");
  await page.getByRole("textbox").fill("Theirs.\nMine.");
  await press(page, "Replace it with my text");
  await see(page, "Saved.");
  assert.equal(service.read(file), "Theirs.\r\nMine.");
  await follow(page, "Prompt");
  await see(page.locator("summary", { hasText: "SOUL.md" }), "Theirs. Mine.");
});

visit("routing explains itself, and a stranger is paired", "routing", async (page) => {
  await useTelegram();
  await page.locator("summary", { hasText: "明天" }).click();
  await see(page.getByRole("row", { name: "Won" }), "bindings[2]");
  await see(page.getByRole("row", { name: "Lost bindings[0]" }), "is closer");
  await follow(page.locator(".tabs"), "Try");
  await page.getByRole("textbox", { name: "Room", exact: true }).fill("blog");
  await press(page, "Explain");
  await see(page.getByRole("row", { name: "Won" }), "Writer");
  await follow(page, "Channels");
  await see(page, "Connected");
  await follow(page, "Deliveries");
  await see(page, "bot was kicked");
  await follow(page, "Pairing");
  await press(page.getByRole("row", { name: "Sam" }), "Approve");
  await press(page.getByRole("row", { name: "Sam" }), "Revoke");
  await see(page, "Nobody is waiting");
});

visit("a workflow is a graph with skip reasons, and goes on once its step is approved", "workflows", async (page) => {
  await press(page, "Run a workflow");
  await page.getByRole("combobox").selectOption("release");
  await press(page, "Run");
  const step = (name) => page.locator(".step", { has: page.getByText(name, { exact: true }) });
  await see(step("migration"), "Skipped");
  await see(step("migration"), "$changes.json.breaking");
  await see(step("draft"), "Completed");
  await see(step("publish"), "Not reached");
  await press(page, "Approve");
  await see(step("publish"), "Completed");
});

visit("a workflow's question is answered", null, async (page) => {
  const input = { prompt: "Which city?", responseSchema: { type: "object", required: ["city"] } };
  service.write("workflows/ask.json", JSON.stringify({ steps: [{ id: "where", input }] }));
  await page.show(`runs/${(await service.api("/runs", { workflow: "ask" })).id}`);
  await page.getByLabel("Your answer").fill('{"city": "成都"}');
  await press(page, "Answer");
  await see(page.locator(".about"), "Completed");
});

visit("a schedule is added, run and removed", "schedules", async (page) => {
  await press(page, "New schedule");
  await page.getByLabel("Message", { exact: true }).fill("Brief me");
  await page.getByRole("textbox", { name: "When" }).fill("not a time");
  await press(page, "Add");
  await see(page.getByRole("alert"), "not a cron expression");
  await page.getByRole("textbox", { name: "When" }).fill("0 9 1 1 *");
  await press(page, "Add");
  await press(page, "Run now");
  await see(page.locator(".about"), "Completed");
  await page.show("schedules");
  page.once("dialog", (dialog) => dialog.accept());
  await press(page, "Remove");
  await see(page, "Nothing is scheduled");
});

visit("a remote agent's workers are listed, with what holds its work up", null, async (page) => {
  // Workers need NATS, so the service's answers are given some here.
  const amend = (route, change) =>
    page.route(`**/api/v1${route}`, async (call) => call.fulfill({ json: change(await service.api(route)) }));
  const worker = { name: "gpu-box", version: "0.1.0", turns: 1, slots: 4, silentSeconds: 0, stopping: false };
  const remoteAgents = [
    { agent: "research", problem: null, refusedVersion: null, waiting: 0, workers: [worker] },
    { agent: "writer", problem: null, refusedVersion: null, waiting: 2, workers: [] },
  ];
  await amend("/status", (status) => ({ ...status, remoteAgents }));
  await amend("/agents", (agents) => agents.map((agent) => ({ ...agent, remote: !agent.default })));
  await page.show("agents");
  await page.reload();
  await see(page.getByRole("row", { name: "gpu-box" }), "1 / 4");
  await see(page, "No worker is online.");
  await see(page, "Turns that wait for a worker: 2");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a task in a project shows its branch and its diff", async (t) => {
  const model = await startModel(({ agent, asked, results }) => {
    if (agent === "coordinator" && asked.includes("[Results]")) return { text: "Done." };
    if (agent === "coordinator") return { calls: [["sessions_spawn", { agentId: "writer", task: "Write the guide" }]] };
    const report = ["task_report", { status: "completed", summary: "Written." }];
    return { calls: [results.length ? report : ["write", { path: "guide.md", content: "One\nTwo\n" }]] };
  });
  const own = new Service(model, { projects: { site: { path: "site", agents: ["writer"] } } });
  execFileSync("git", ["init", "--quiet", "site"], { cwd: own.home });
  await own.start();
  t.after(() => own.kill());
  await own.ask("site", "Go");
  const { branch } = (await own.api("/tasks/t1")).project.changes;
  const page = await openPage(browser, own);
  await page.show("rooms/site");
  await see(card(page), branch);
  await page.show("tasks/t1");
  await see(page, branch);
  await see(page, "guide.md +2 -0");
  assert.deepEqual(page.problems, []);
  await page.close();
});

visit("on a Chinese phone every view fits, and the language and theme are kept", null, async (page) => {
  await see(page, "智能体");
  const tabs = ["sessions", "tools", "files", "prompt"].map((tab) => `agents/research/${tab}`);
  const others = ["tasks", "tasks/t1", "requests", "requests/r1", "agents", "agents/writer", "routing", "routing/try", "workflows", "hub", "usage"];
  for (const address of ["rooms/pricing", ...tabs, ...others]) {
    await page.show(address);
    assert.equal(await page.locator(".failure").count(), 0, address);
    const overflows = (all) => all.some((it) => it.scrollWidth > it.clientWidth);
    assert.ok(!(await page.locator(".page, .scroller, .records").evaluateAll(overflows)), address);
  }
  await press(page, "设置");
  await press(page, "深色");
  await press(page, "English");
  await page.reload();
  await see(page, "Agents");
  assert.equal(await page.locator("html").evaluate((root) => getComputedStyle(root).colorScheme), "dark");
}, { locale: "zh-CN", viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true });
