import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { until, withService } from "../service.mjs";

const cache = resolve(process.argv[2]);
const PAGE = `<!doctype html><meta charset="utf-8"><title>Tides</title><body style="margin:0;height:5000px">
  <h1 id="tide"></h1><script>tide.textContent = "High water at " + 6 * 7</script>`;

// One server on loopback is the page and the model, which takes these steps and then answers.
const requests = [];
const steps = () => [
  ["browser__browser_navigate", { url: `${origin}/page` }],
  ["browser__browser_snapshot", {}],
  ["browser__browser_take_screenshot", { scale: "css" }],
  ["browser__browser_take_screenshot", { scale: "css", fullPage: true }],
];
const server = createServer(async (request, response) => {
  if (request.method === "GET") return response.writeHead(200, { "content-type": "text/html" }).end(PAGE);
  const body = await json(request);
  const step = steps()[requests.push(body) - 1];
  const call = step && { id: `call_${requests.length}`, function: { name: step[0], arguments: JSON.stringify(step[1]) } };
  const choice = { delta: call ? { tool_calls: [call] } : { content: "Seen." }, finish_reason: "stop" };
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
}).listen(0, "127.0.0.1");
await once(server, "listening");
const origin = `http://127.0.0.1:${server.address().port}`;

// The documented entry, with the paths of this machine and a Chromium that calls nobody else.
const manual = readFileSync(new URL("../../../docs/mcp.md", import.meta.url), "utf8");
const { browser } = JSON.parse(/## A browser[\s\S]*?```json5\n([\s\S]*?)```/.exec(manual)[1]).mcp.servers;
const quiet = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
writeFileSync(join(cache, "quiet.json"), JSON.stringify({ browser: { launchOptions: { args: quiet } } }));
browser.command = browser.command.replace("~/browser", cache);
browser.args = browser.args.map((word) => word.replace("/usr/bin/chromium", process.env.CHROMIUM));
browser.args.push("--config", join(cache, "quiet.json"));
// Chromium's own sandbox does not start for root.
if (process.getuid() === 0) browser.args.push("--no-sandbox");

const models = [{ id: "eyes", input: ["text", "image"] }];
const config = {
  models: { providers: { fake: { api: "openai-completions", baseUrl: `${origin}/v1`, apiKey: "unused-key", models } } },
  agents: { defaults: { model: "fake/eyes" }, list: [{ id: "research", workspace: "work" }] },
  mcp: { servers: { browser } },
};
const pictures = (request) =>
  request.messages
    .flatMap((message) => (Array.isArray(message.content) ? message.content : []))
    .filter((part) => part.image_url)
    .map((part) => Buffer.from(part.image_url.url.split(",")[1], "base64"));
const size = (png) => [png.readUInt32BE(16), png.readUInt32BE(20)];

try {
  await withService(config, async ({ home, api, invoke }) => {
    await until("the server", () => invoke("browser__browser_close"));
    await api("/api/v1/rooms/lab/messages", { sender: "ann", text: "When is high water?" });
    await until("the last step", () => requests.length > steps().length);

    assert.match(requests[2].messages.at(-1).content, /High water at 42/);
    assert.deepEqual(pictures(requests[3]).map(size), [[1200, 675]]);
    const parts = pictures(requests[4]).slice(1).map(size);
    assert.ok(parts.length > 3 && parts.every(([width, height]) => width === 1200 && height <= 1200), String(parts));
    const [, saved] = /Picture saved as (inbox\S+\.png)/.exec(JSON.stringify(requests[3]));
    assert.deepEqual(size(readFileSync(join(home, "work", saved))), [1280, 720]);

    // The server runs unconfined, so it must give a model neither its process nor the home.
    assert.ok(!requests[0].tools.some((tool) => /run_code/.test(tool.function.name)));
    await assert.rejects(invoke("browser__browser_navigate", { url: `file://${home}/openclaw.json` }), /blocked/i);
    await assert.rejects(invoke("browser__browser_snapshot", { filename: join(home, "openclaw.json") }), /denied|outside/i);
    await invoke("browser__browser_close");
  });
} finally {
  server.close();
  server.closeAllConnections();
}
console.log("Playwright's MCP server opens a page in Chromium, and its screenshots reach the model.");
