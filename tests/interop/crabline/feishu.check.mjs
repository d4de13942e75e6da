import assert from "node:assert/strict";
import { join } from "node:path";
import { crabline, home, serve, startModel, until } from "./harness.mjs";

const events = [];
const server = await crabline.startFeishuServer({
  recorderPath: join(home, "feishu.jsonl"),
  onEvent: (event) => void events.push(event.body),
});
const { appId, appSecret, adminToken, baseUrl, endpoints } = server.manifest;
const at = (stage) => events.filter((event) => event.stage === stage);
const posts = () =>
  at("outbound.accepted").map(({ message }) => ({
    ...message,
    text: JSON.parse(message.body.content).zh_cn.content[0][0].text,
  }));
const post = (text) => until(text, () => posts().find((it) => it.text.includes(text)));

async function say(message) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${adminToken}` };
  const response = await fetch(endpoints.adminInboundUrl, { method: "POST", headers, body: JSON.stringify(message) });
  assert.equal(response.status, 200);
  const { messageId } = await response.json();
  const ack = await until("the ack", () => at("sdk.ack").find((it) => it.messageId === messageId));
  assert.equal(ack.code, 200);
  return messageId;
}

const model = await startModel((text) => (text.includes("at length") ? `${"长篇 ".repeat(9000)}end` : `echo ${text}`));
const feishu = { appId, appSecret, domain: baseUrl, allowFrom: ["ou_owner"], groups: { oc_team: { requireMention: false } } };
let service = await serve(model, { channels: { feishu } });
assert.equal(service.status().accounts[0].bot, "Crabline");

const direct = { chatId: "oc_direct", senderId: "ou_owner" };
await say({ ...direct, text: "你好，世界 🦀", fragments: 5, fragmentOrder: [3, 0, 4, 2, 1] });
assert.equal((await post("你好，世界 🦀")).chat_id, "oc_direct");

const asked = await say({ chatId: "oc_team", chatType: "group", senderId: "ou_member", text: "in the group" });
assert.equal((await post("in the group")).parent_id, asked);

await say({ chatId: "oc_stranger", senderId: "ou_stranger", text: "let me in" });
assert.equal((await post("pairing code")).chat_id, "oc_stranger");

await say({ ...direct, text: "at length" });
await post("长篇 end");
assert.equal(posts().flatMap((it) => it.text.match(/长篇/g) ?? []).length, 9000);

await until("an empty outbox", () => service.status().undelivered.length === 0);
const before = posts().length;
await service.kill();
service = await serve(model, { channels: { feishu } });
await say({ ...direct, text: "after the crash" });
await post("after the crash");
assert.equal(posts().length, before + 1);

await service.kill();
await server.close();
console.log("feishu: ok");
