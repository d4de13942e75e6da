// The example team takes its repository through a whole job, with all that can go wrong on the way.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { call, exec, report, task, until, World, write } from "./harness.mjs";

const EXAMPLE = fileURLToPath(new URL("../../../examples/software-team", import.meta.url));

const testOf = (name, claim) => `import assert from "node:assert/strict";
import { ${name} } from "../src/index.js";
assert.ok(${claim});
`;
const exported = (name) => exec(`echo 'export { ${name} } from "./${name}.js";' >>src/index.js`);
const replace = (path, oldText, newText) => call("edit", { path, oldText, newText });

function signal() {
  const made = {};
  made.promise = new Promise((resolve) => {
    made.resolve = resolve;
  });
  return made;
}

const PLAN = [
  task("developer", "Add discount(cents, percent)", { label: "discount", project: "app", review: "reviewer" }),
  task("developer", "Add shipping(cents)", { label: "shipping", project: "app" }),
  task("developer", "Merge both changes", { label: "merge", after: ["discount", "shipping"] }),
];

/** Its first try fails the tests, and its second does not round. */
function discount({ input, round }) {
  const file = "src/discount.js";
  if (input.includes("Round to whole cents")) {
    return [replace(file, "cents - (cents * percent) / 100", "Math.round(cents - (cents * percent) / 100)"), report()][round];
  }
  if (input.includes("AssertionError")) return [replace(file, "cents + (", "cents - ("), report()][round];
  const code = write(file, "export const discount = (cents, percent) => cents + (cents * percent) / 100;\n");
  const tests = write("test/discount.test.js", testOf("discount", "discount(1000, 10) === 900"));
  return [[code, tests, exported("discount")], report()][round];
}

/** It asks for the fee, and is told of another limit while it works. */
async function shipping({ all, round }, steered) {
  const fee = all.match(/(\d+) cents, please/)?.[1];
  const limit = all.match(/free from (\d+) cents/)?.[1];
  if (!fee) return call("ask", { question: "What does shipping cost?", options: ["499 cents", "799 cents"] });
  if (!limit) return steered().then(() => exec("git status"));
  if (round > 0) return report(`Free from ${limit}`);
  const code = write("src/shipping.js", `export const shipping = (cents) => (cents >= ${limit} ? 0 : ${fee});\n`);
  return [code, write("test/shipping.test.js", testOf("shipping", "shipping(9000) === 0")), exported("shipping")];
}

/** Both changes have added a line at the end of the same file. */
function merge({ system, round, results }) {
  if (round === 0) return exec(`git merge ${system.match(/conflict with yours: (\S+)\./)[1]}`);
  if (round === 1) return exec("sed -i '/^[<=>]\\{7\\}/d' src/index.js && git commit -qam 'Merge both' && git status --short");
  return report(`Merged. ${results[0]}`);
}

function review({ round, results }) {
  if (round === 0) return exec("git diff origin...");
  const rounds = results[0].includes("Math.round");
  return report(rounds ? "Good" : "Round to whole cents", { verdict: rounds ? "approved" : "rejected" });
}

test("two changes, a failing check, a rejection, a question, a steer and a kill end in one answer and one branch", async (t) => {
  const world = new World(t);
  cpSync(EXAMPLE, world.home, { recursive: true });
  world.repository = join(world.home, "app");
  const before = world.init().snapshot();

  const [steer, writing] = [signal(), signal()];
  const steered = () => {
    writing.resolve();
    return steer.promise;
  };
  const [merging, restart] = [signal(), signal()];
  const settings = await world.model(async (request) => {
    if (request.agent === "lead") {
      const branch = request.input.match(/Branch (clawcrew\/t3\S+)/)?.[1];
      return request.input.includes("[Results]") ? `Done: run git merge ${branch}` : PLAN;
    }
    if (request.agent === "reviewer") return review(request);
    if (request.first.startsWith("[Task t1 ")) return discount(request);
    if (request.first.startsWith("[Task t2 ")) return shipping(request, steered);
    if (request.round === 1) {
      merging.resolve();
      await restart.promise;
    }
    return merge(request);
  });
  renameSync(world.env.CLAWCREW_CONFIG, join(world.home, "team.json"));
  const config = { $include: "./team.json", ...settings, channels: { discord: { enabled: false } } };
  writeFileSync(world.env.CLAWCREW_CONFIG, JSON.stringify(config));
  await world.start();

  await world.say("Add discounts and shipping to the cart");
  const isAsked = async () => (await world.api("/rooms/dev/messages")).some((it) => it.text.includes("What does shipping cost?"));
  await until("the question", isAsked);
  await until("the approval", async () => (await world.api("/tasks/t1")).state === "completed");
  // The question is open, and the other change has just ended.
  await world.kill();
  await world.start();
  await world.say("/answer 499 cents, please");
  await writing.promise;
  await world.say("/steer t2 Make it free from 6000 cents");
  steer.resolve();
  // The merge has stopped at its conflict.
  await merging.promise;
  await world.kill();
  restart.resolve();
  await world.start();

  await until("the answer", async () => (await world.texts("reply")).length);
  await world.worktreesAreGone();
  const { branch, unmerged, conflicted } = await world.changes("t3");
  assert.deepEqual(await world.texts("reply"), [`Done: run git merge ${branch}`]);
  assert.deepEqual([unmerged, conflicted], [[], []]);
  assert.deepEqual(await world.api("/tasks?open=true"), []);
  assert.equal(world.requests.filter((it) => it.agent === "lead").length, 2);

  const [first, , merged] = await Promise.all(["t1", "t2", "t3"].map((id) => world.api(`/tasks/${id}`)));
  assert.deepEqual(first.check.runs.map((run) => run.passed), [false, true, true]);
  assert.deepEqual(first.review.rounds.map((round) => round.verdict), ["rejected", "approved"]);
  assert.ok(merged.check.passed && merged.report.summary.includes("CONFLICT"), merged.report.summary);
  assert.equal(world.branches().length, 3);
  assert.deepEqual(world.snapshot(), before);

  world.git("merge", "--quiet", "--ff-only", branch);
  const node = (...args) => execFileSync("node", args, { cwd: world.repository, env: world.env, encoding: "utf8" });
  assert.match(node("--test", "--test-reporter=tap"), /# pass 3\n# fail 0/);
  const tried = `import("./src/index.js").then((it) => console.log(it.discount(999, 10), it.shipping(5500), it.shipping(6000)))`;
  assert.equal(node("-e", tried), "899 499 0\n");
});
