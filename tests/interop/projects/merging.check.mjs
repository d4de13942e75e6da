// The person's branch changes only by a merge that an operator has approved, and their own work is never touched.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { call, exec, task, team, until, World } from "./harness.mjs";

/** Has a task run `command`, and gives a function that asks the lead to merge its branch. */
async function withBranch(world, command) {
  const plans = { go: task("dev", "one") };
  await world.serve(team(plans, { one: [exec(command)] }));
  await world.ask("go");
  const { branch } = await world.changes("t1");
  plans.merge = call("merge", { branch, project: "app" });
  return async (decision = "/approve") => {
    const before = world.snapshot();
    const answer = world.ask("merge");
    const { question } = await until("the approval", async () => (await world.api("/approvals"))[0]);
    assert.ok(question.includes(branch), question);
    assert.deepEqual(world.snapshot(), before);
    await world.say(decision);
    return answer;
  };
}

const read = (world, name) => readFileSync(join(world.repository, name), "utf8");

test("a branch is merged once approved, beside the person's commits and uncommitted work", async (t) => {
  const world = new World(t).init({ a: "0", mine: "0" });
  const merge = await withBranch(world, "printf 1 >a");
  assert.ok(!world.requests.find((it) => it.agent === "dev").tools.some((it) => it.function.name === "merge"));
  world.write({ later: "1" });
  world.git("add", "later");
  world.git("commit", "--quiet", "--message=Later");
  world.write({ mine: "staged", loose: "1" });
  world.git("add", "mine");
  world.write({ ".git/hooks/post-merge": `#!/bin/sh\ntouch '${join(world.root, "ran")}'\n` }, 0o755);

  assert.match(await merge("/deny"), /denied it/);
  assert.equal(read(world, "a"), "0");
  assert.match(await merge(), /Merged into main: 1 file, \+1 -1/);
  assert.deepEqual(["a", "later", "mine"].map((name) => read(world, name)), ["1", "1", "staged"]);
  assert.equal(world.git("status", "--porcelain"), "M  mine\n?? loose");
  assert.ok(!existsSync(join(world.root, "ran")));
  assert.match(await merge(), /Merged into main: 0 files/);
});

test("the first commit of an empty repository can be merged, unless a file is in its way", async (t) => {
  const world = new World(t).init();
  const merge = await withBranch(world, "printf 1 >a");
  world.write({ a: "mine", ".git/info/exclude": "a" });
  assert.match(await merge(), /Not merged: it would overwrite a,/);
  world.git("clean", "--quiet", "--force", "-x");
  assert.match(await merge(), /Merged into main/);
  assert.equal(read(world, "a"), "1");
});

const OBSTACLES = {
  "a conflict": [(world) => world.init({ a: "mine" }), /it conflicts with main/],
  "an uncommitted change": [(world) => world.write({ a: "mine" }), /would be overwritten/],
  "an ignored file": [(world) => world.write({ ".env": "KEY=mine" }), /would be overwritten/],
  "a detached HEAD": [(world) => world.git("switch", "--quiet", "--detach"), /no branch checked out/],
};

for (const [name, [make, reason]] of Object.entries(OBSTACLES)) {
  test(`${name} stops a merge, and the checkout stays as it is`, async (t) => {
    const world = new World(t).init({ a: "0", ".gitignore": ".env" });
    world.git("config", "merge.autoStash", "true");
    const merge = await withBranch(world, "printf 1 >a; echo KEY= >.env; git add --force .env");
    make(world);
    const files = () => Object.entries(world.snapshot()).filter(([path]) => !path.includes("/.git/"));
    const state = () => [files(), world.git("rev-parse", "HEAD"), world.git("status", "--porcelain")];
    const before = state();
    assert.match(await merge(), reason);
    assert.deepEqual(state(), before);
  });
}

test("only a task's branch can be named", async (t) => {
  const world = new World(t).init({ a: "0" });
  world.git("branch", "draft");
  await world.serve(team({ go: ["draft", "clawcrew/../draft"].map((branch) => call("merge", { branch, project: "app" })) }, {}));
  assert.equal((await world.ask("go")).match(/no such branch/g).length, 2);
});
