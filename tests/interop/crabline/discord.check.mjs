import assert from "node:assert/strict";
import { join } from "node:path";
import { crabline, home, serve, until } from "./harness.mjs";
import { LINES, startScriptedModel } from "./script.mjs";

const server = await crabline.startDiscordServer({ heartbeatIntervalMs: 2000, recorderPath: join(home, "discord.jsonl") });
const { adminToken, botToken, botUserId, driverBotToken, driverBotUserId, endpoints, fixture } = server.manifest;
const { channelId, guildId } = fixture;

async function call(url, authorization, body) {
  const headers = body instanceof FormData ? { authorization } : { authorization, "content-type": "application/json" };
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body });
  assert.equal(response.status, 200);
  return response.json();
}
const messagesOf = (channel) => `${endpoints.apiRoot}/v10/channels/${channel}/messages`;
const say = async (message) => (await call(endpoints.adminInboundUrl, `Bearer ${adminToken}`, JSON.stringify(message))).message;
const posts = async (channel) =>
  (await call(`${messagesOf(channel)}?limit=100`, `Bot ${botToken}`)).filter((it) => it.author.id === botUserId);
const post = (channel, text) => until(text, async () => (await posts(channel)).find((it) => it.content.includes(text)));

const model = await startScriptedModel();
const [owner, member, thread, dm] = [1, 2, 3, 4].map((number) => `135000000000000090${number}`);
const discord = { token: botToken, baseUrl: endpoints.apiRoot, allowFrom: [owner], allowBots: true, guilds: { [guildId]: {} } };
let service = await serve(model, { channels: { discord } });

const direct = { channelId: dm, senderId: owner };
await say({ ...direct, content: "你好，世界 🦀" });
await post(dm, "你好，世界 🦀");

const room = { channelId, guildId, senderId: member };
await say({ ...room, content: "among ourselves" });
const asked = await say({ ...room, content: `<@${botUserId}> in the channel` });
assert.equal((await post(channelId, "in the channel")).message_reference.message_id, asked.id);
assert.equal((await posts(channelId)).length, 1);

await say({ ...room, channelId: thread, parentChannelId: channelId, content: `<@${botUserId}> in the thread` });
await post(thread, "in the thread");

await say({ ...direct, content: "at length" });
await post(dm, "the end");
assert.equal((await posts(dm)).flatMap((it) => it.content.match(/\*\*c\*\*/g) ?? []).length, LINES);

const upload = new FormData();
upload.set("payload_json", JSON.stringify({ content: `<@${botUserId}> from ${driverBotUserId}` }));
upload.set("files[0]", new Blob(["a,b\n"]), "given.csv");
await call(messagesOf(channelId), `Bot ${driverBotToken}`, upload);
assert.match((await post(channelId, "given.csv")).content, /inbox\//);

await say({ ...direct, content: "make a file" });
const file = await until("the file", async () => (await posts(dm)).flatMap((it) => it.attachments)[0]);
assert.equal(await (await fetch(file.url)).text(), "1,2\n");

await until("an empty outbox", () => service.status().undelivered.length === 0);
const count = async () => (await posts(channelId)).length + (await posts(dm)).length;
const before = await count();
await service.kill();
await say({ ...room, content: `<@${botUserId}> missed in the channel` });
await say({ ...direct, content: "missed in private" });
service = await serve(model, { channels: { discord } });
await post(channelId, "missed in the channel");
await post(dm, "missed in private");
assert.equal(await count(), before + 2);

await service.kill();
await server.close();
console.log("discord: ok");
