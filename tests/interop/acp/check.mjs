import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { until, withService } from "../service.mjs";

const runtime = { type: "acp", command: process.execPath, args: [resolve(process.argv[2], "agent.mjs")] };
// The coordinator is a program too, so no model is needed.
const main = { id: "main", runtime: { type: "command", command: "cat" }, subagents: { allowAgents: ["poet"] } };

await withService({ agents: { list: [main, { id: "poet", workspace: "poet", runtime }] } }, async ({ home, api, invoke }) => {
  const ended = (id, state) =>
    until(`${id} to be ${state}`, async () => (await api("/api/v1/tasks")).find((task) => task.id === id && task.state === state));
  const decide = async (verb) => {
    const approval = await until("a question", async () => (await api("/api/v1/approvals"))[0]);
    assert.equal(approval.question, 'Write poem.txt {"path":"poem.txt"}');
    await api(`/api/v1/approvals/${approval.id}/${verb}`, {});
  };

  await invoke("sessions_spawn", { agentId: "poet", task: "Write a poem" });
  await decide("deny");
  assert.equal((await ended("t1", "completed")).report.summary, "I was not allowed to.");
  assert.ok(!existsSync(join(home, "poet/poem.txt")));

  await invoke("sessions_spawn", { agentId: "poet", task: "Write a poem, please" });
  await decide("approve");
  assert.equal((await ended("t2", "completed")).report.summary, "Written.");
  assert.equal(await until("the artifact", () => invoke("read", { path: "inbox/t2/poem.txt" })), "床前明月光");

  await invoke("sessions_spawn", { agentId: "poet", task: "Work for ever" });
  await until("the agent to work", () => existsSync(join(home, "poet/working")));
  await invoke("tasks", { action: "cancel", id: "t3" });
  await ended("t3", "cancelled");
  await until("the agent to hear of it", () => existsSync(join(home, "poet/cancelled")));
});
console.log("An agent on the official ACP SDK takes tasks, asks for permission, reports and is cancelled.");
