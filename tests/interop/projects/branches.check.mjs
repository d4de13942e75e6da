// Each task's work reaches a branch, whatever the repository is like and however the task ends.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { call, exec, never, report, task, team, until, World, write } from "./harness.mjs";

const rework = (id, message) => call("sessions_send", { sessionKey: id, message });

test("parallel tasks get a branch each, and a dirty checkout stays as it is", async (t) => {
  const world = new World(t).init({ "AGENTS.md": "Use tabs.", "a.txt": "committed\n", ".gitignore": "build/\n" });
  world.write({ "a.txt": "staged\n", ".env": "KEY=1" });
  world.git("add", "a.txt");
  const before = world.snapshot();
  mkdirSync(join(world.home, "workspaces/dev"), { recursive: true });
  writeFileSync(join(world.home, "workspaces/dev/AGENTS.md"), "Be brief.");
  const work = {
    one: [write("文档/说明.md", "一\n二\n"), write("outbox/t1/log.txt", "x"), exec("cat a.txt; ls -A; mkdir build; echo 1 >build/x")],
    two: [exec("echo two >>a.txt && git status --short && git diff --stat && git commit -qam Mine && git log --format=%an:%s")],
  };
  await world.serve(team({ go: [task("dev", "one", { project: "app" }), task("dev", "two")] }, work));
  const answer = await world.ask("go");

  const [one, two] = [await world.changes("t1"), await world.changes("t2")];
  assert.deepEqual(world.branches(), [one.branch, two.branch]);
  assert.ok(answer.includes(`Branch ${one.branch} of app: 1 file, +2 -0: 文档/说明.md +2 -0`), answer);
  assert.match(answer, /dev:Mine\nAnn:Start/);
  assert.doesNotMatch(answer, /staged|\.env/);
  assert.deepEqual(world.files(one.branch), [".gitignore", "AGENTS.md", "a.txt", "文档/说明.md"]);
  assert.equal(world.git("show", `${two.branch}:a.txt`), "committed\ntwo");
  assert.equal(world.git("log", "-1", "--format=%an %s", one.branch), "dev one");
  assert.match(world.requests.find((it) => it.agent === "dev").system, /Be brief\.[\s\S]*Use tabs\./);
  assert.ok((await world.texts("notice")).some((text) => text.includes(one.branch)));
  assert.ok(world.cli("tasks", "show", "t1").includes(one.branch));
  await world.worktreesAreGone();
  assert.deepEqual(world.snapshot(), before);
  world.git("fsck", "--strict");
});

test("rework goes on in the same branch, unless the person has checked that out", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const plans = { go: task("dev", "one"), more: rework("t1", "two"), again: rework("t1", "three") };
  const add = (line) => [exec(`echo ${line} >>a.txt`)];
  await world.serve(team(plans, { one: add(1), two: add(2), three: add(3) }));
  await world.ask("go");
  await world.ask("more");
  const [branch] = world.branches();
  assert.deepEqual(world.branches(), [branch]);
  assert.equal(world.git("show", `${branch}:a.txt`), "0\n1\n2");

  world.git("switch", "--quiet", branch);
  assert.ok((await world.ask("again")).includes(`Branch ${branch}-2 `));
  assert.equal(world.git("status", "--porcelain"), "");
  assert.equal(world.git("show", `${branch}-2:a.txt`), "0\n1\n2\n3");
});

test("a step starts from the work of the steps before it, also through one that changed nothing", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const go = [
    task("dev", "left", { label: "l" }),
    task("dev", "right", { label: "r" }),
    task("reviewer", "look", { label: "look", after: ["l"] }),
    task("dev", "join", { after: ["look", "r"] }),
  ];
  const work = { left: [write("l", "L")], right: [write("r", "R")], look: [exec("cat l")], join: [exec("cat l r >both")] };
  await world.serve(team({ go }, work));
  await world.ask("go");
  const [left, look, joined] = [await world.changes("t1"), await world.changes("t3"), await world.changes("t4")];
  assert.deepEqual([look.branch, look.changed], [left.branch, false]);
  assert.equal(world.git("show", `${joined.branch}:both`), "LR");
  const told = world.requests.find((it) => it.input.includes("[Task t3"));
  assert.ok(told.input.includes(`, branch ${left.branch}: l]`), told.input);
  assert.match(told.system, /already merged/);
  assert.equal(world.branches().length, 3);
});

test("a conflict that a task leaves is named in its result", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const after = ["l", "r"];
  const go = [task("dev", "left", { label: "l" }), task("dev", "right", { label: "r" })];
  go.push(task("dev", "ignore", { after }), task("dev", "botch", { after }));
  const merge = ({ system }) => exec(`git merge ${system.match(/conflict with yours: (\S+)\./)[1]}`);
  await world.serve(team({ go }, { left: [exec("echo l >a.txt")], right: [exec("echo r >a.txt")], botch: [merge] }));
  const answer = await world.ask("go");
  assert.ok(answer.includes(`Not merged into it: ${(await world.changes("t2")).branch}`), answer);
  assert.match(answer, /Conflict markers are left in: a\.txt/);
});

test("a task's own task starts from its work so far, and it can merge the result", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const script = team({ go: task("dev", "outer") }, { outer: [write("b", "B"), task("dev", "inner")], inner: [exec("cp b c")] });
  await world.serve((request) => {
    if (request.agent !== "dev" || !request.input.includes("[Results]")) return script(request);
    return request.round ? report() : exec(`git merge ${request.input.match(/Branch (\S+)/)[1]}`);
  });
  await world.ask("go");
  assert.equal(world.git("show", `${(await world.changes("t1")).branch}:c`), "B");
});

test("work is committed when a task fails, times out or is cancelled, also across kill -9", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const go = [task("dev", "fail"), task("dev", "slow", { runTimeoutSeconds: 8 }), task("dev", "stuck")];
  const work = {
    fail: [write("fail", "1"), report("no", { status: "failed" })],
    slow: [write("slow", "1"), never],
    stuck: [exec("echo 1 >stuck; touch .git/index.lock"), never],
  };
  await world.serve(team({ go }, work));
  await world.say("go");
  await until("the work", () => world.requests.filter((it) => it.agent === "dev" && it.round === 1).length === 3);
  await world.api("/tasks/t3/cancel", {});
  await world.kill();
  await world.start();
  for (const [index, file] of ["fail", "slow", "stuck"].entries()) {
    assert.deepEqual(world.files((await world.changes(`t${index + 1}`)).branch), ["a.txt", file]);
  }
  await world.worktreesAreGone();
});

test("commits on other branches and files in an inner repository are not lost", async (t) => {
  const world = new World(t).init({ "a.txt": "0\n" });
  const side = "git switch -qc side && echo 1 >side && git add . && git commit -qm Side && git switch -q -";
  const work = {
    stray: [exec(`${side} && git init -q inner && echo 1 >inner/file`)],
    away: [exec("echo 1 >b && git add . && git commit -qm B && git switch -q main")],
    wreck: [exec("echo 1 >b && rm -rf .git")],
  };
  await world.serve(team({ go: Object.keys(work).map((name) => task("dev", name)) }, work));
  await world.ask("go");
  const stray = await world.changes("t1");
  assert.deepEqual(world.files(stray.branch), ["a.txt", "inner/file"]);
  assert.deepEqual(stray.otherBranches.map((branch) => world.files(branch)), [["a.txt", "side"]]);
  for (const id of ["t2", "t3"]) assert.deepEqual(world.files((await world.changes(id)).branch), ["a.txt", "b"]);
});

test("a stash and an inner repository that was added are not lost", async (t) => {
  const world = new World(t).init({ a: "0" });
  const work = {
    stash: [exec("printf 1 >a; git stash -q")],
    added: [exec("git init -q in; echo 1 >in/f; git -C in add .; git -C in commit -qm F; git add -A; git commit -qm In")],
  };
  await world.serve(team({ go: Object.keys(work).map((name) => task("dev", name)) }, work));
  await world.ask("go");
  const { branch, otherBranches } = await world.changes("t1");
  assert.deepEqual([branch, world.git("show", `${otherBranches[0]}:a`)], [null, "1"]);
  assert.ok((await world.texts("notice")).some((text) => text.includes(otherBranches[0])));
  assert.deepEqual(world.files((await world.changes("t2")).branch), ["a", "in/f"]);
});

test("changes in a submodule keep their worktree, and the result says where", async (t) => {
  const world = new World(t).init({ a: "0" });
  world.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "./", "lib");
  world.git("commit", "--quiet", "--message=Lib");
  const fetch = "git clone -q . lib";
  const work = {
    written: [write("lib/fix", "mine")],
    edited: [exec(`${fetch}; printf mine >lib/fix`)],
    committed: [exec(`${fetch}; cd lib; printf mine >fix; git add fix; git commit -qm Fix`)],
    fetched: [exec(fetch)],
  };
  await world.serve(team({ go: Object.keys(work).map((name) => task("dev", name)) }, work));
  const answer = await world.ask("go");
  const notices = (await world.texts("notice")).join("\n");
  for (const id of ["t1", "t2", "t3"]) {
    const [folder] = (await world.changes(id)).changedSubmodules;
    assert.ok(answer.includes(folder) && notices.includes(folder), answer);
    assert.equal(readFileSync(join(folder, "fix"), "utf8"), "mine");
  }
  assert.deepEqual((await world.changes("t4")).changedSubmodules, []);
});

const KINDS = {
  "an empty repository": (world) => world.init(),
  "a repository with SHA-256 names": (world) => world.init({ a: "0" }, "--object-format=sha256"),
  "a detached HEAD": (world) => world.init({ a: "0" }).git("switch", "--quiet", "--detach"),
  "a shallow clone": (world) => clone(world, "--depth=1"),
  "a clone that borrows its objects": (world) => clone(world, "--shared"),
  "a bare repository": (world) => clone(world, "--bare"),
  "a linked worktree": (world) => {
    world.init({ a: "0" }).git("worktree", "add", "--quiet", "../linked");
    world.repository = join(world.root, "linked");
  },
};

function clone(world, option) {
  world.init({ a: "0" }).git("commit", "--quiet", "--allow-empty", "--message=Second");
  world.git("clone", "--quiet", option, option === "--shared" ? "." : `file://${world.repository}`, "../clone");
  world.repository = join(world.root, "clone");
}

for (const [kind, make] of Object.entries(KINDS)) {
  test(`it works in ${kind}`, async (t) => {
    const world = new World(t);
    make(world);
    await world.serve(team({ go: task("dev", "one") }, { one: [exec("echo 1 >hooks && git status --short")] }));
    assert.match(await world.ask("go"), /Branch clawcrew\/t1-\w+ of app: 1 file, \+1 -0: hooks /);
    assert.equal(world.git("show", `${world.branches()[0]}:hooks`), "1");
  });
}

test("work that cannot be committed is kept, and the result says where", async (t) => {
  const world = new World(t).init({ a: "0" });
  const block = () => {
    world.git("branch", "clawcrew");
    return write("b", "mine");
  };
  await world.serve(team({ go: task("dev", "one") }, { one: [block] }));
  const [, folder] = (await world.ask("go")).match(/was not committed: .* The files are kept in (.*)/);
  assert.equal(readFileSync(join(folder, "b"), "utf8"), "mine");
});

test("a folder that is a part of a repository is refused", async (t) => {
  const world = new World(t).init({ "web/a": "0" });
  await world.serve(team({ go: task("dev", "one") }, {}), ({ projects }) => {
    projects.app.path += "/web";
  });
  assert.match(await world.ask("go"), /failed[\s\S]*is a part of the repository/);
  assert.match(world.cli("check"), /projects\.app\.path: .*is a part of the repository/);
});

test("a program in the sandbox works in its own worktree", async (t) => {
  const world = new World(t).init({ a: "0" });
  await world.serve(team({ go: task("coder", "one") }, {}), ({ agents, projects }) => {
    const runtime = { type: "command", command: "/bin/sh", args: ["-c", "cat >asked; echo done"] };
    agents.entries.coder = { runtime, sandbox: { mode: "all", workspaceAccess: "rw" } };
    Object.assign(projects.app, { agents: ["dev", "coder"], check: "test -s asked" });
  });
  assert.match(await world.ask("go"), /completed, check passed[\s\S]*Branch clawcrew\/t1-\w+ of app: 1 file/);
});

test("the steps of a workflow build on each other", async (t) => {
  const world = new World(t).init({ a: "0" });
  mkdirSync(join(world.home, "workflows"));
  const steps = ["one", "two"].map((id) => ({ id, agent: "dev", task: id }));
  writeFileSync(join(world.home, "workflows/both.json"), JSON.stringify({ name: "both", steps }));
  await world.serve(team({}, { one: [write("b", "B")], two: [exec("cp b c")] }));
  await world.say("/run both");
  assert.equal(world.git("show", `${(await world.changes("t3")).branch}:c`), "B");
});
