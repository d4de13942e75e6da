import assert from "node:assert/strict";
import { join } from "node:path";
import { crabline, home, serve, until } from "./harness.mjs";
import { LINES, startScriptedModel } from "./script.mjs";

const events = [];
const server = await crabline.startTelegramServer({
  botUsername: "crew_bot",
  recorderPath: join(home, "telegram.jsonl"),
  onEvent: (event) => void events.push(event),
});
const { adminToken, botToken, endpoints } = server.manifest;
const sent = (method) => events.filter((it) => it.accepted && it.path.endsWith(method)).map((it) => it.body);
const post = (text) => until(text, () => sent("sendMessage").find((it) => it.text.includes(text)));

async function say(message) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${adminToken}` };
  const response = await fetch(endpoints.adminInboundUrl, { method: "POST", headers, body: JSON.stringify(message) });
  assert.equal(response.status, 200, await response.text());
}

const model = await startScriptedModel();
const [owner, member, group] = [1001, 1002, -1001234567890];
const telegram = { botToken, apiRoot: endpoints.apiRoot, allowFrom: [owner], groups: { [group]: { allowFrom: ["*"] } } };
let service = await serve(model, { channels: { telegram } });
assert.equal(service.status().accounts[0].bot, "crew_bot");

const direct = { chatId: owner, fromId: owner };
await say({ ...direct, text: "你好，世界 🦀" });
assert.equal((await post("你好，世界 🦀")).chat_id, owner);

await say({ chatId: group, fromId: member, text: "among ourselves" });
await say({ chatId: group, fromId: member, text: "🦀 @crew_bot in the group", entities: [{ type: "mention", offset: 3, length: 9 }] });
assert.doesNotMatch((await post("in the group")).text, /crew_bot/);

await say({ ...direct, text: "at length" });
await post("the end");
assert.equal(sent("sendMessage").flatMap((it) => it.text.match(/<b>c<\/b>/g) ?? []).length, LINES);

await say({ ...direct, text: "make a file" });
assert.equal((await until("the file", () => sent("sendDocument")[0])).document, "sums.csv");

await until("an empty outbox", () => service.status().undelivered.length === 0);
const before = sent("sendMessage").length;
await service.kill();
await say({ ...direct, text: "during the crash" });
service = await serve(model, { channels: { telegram } });
await post("during the crash");
assert.equal(sent("sendMessage").length, before + 1);
assert.equal(sent("sendMessage").filter((it) => it.chat_id === group).length, 1);

await service.kill();
await server.close();
console.log("telegram: ok");
