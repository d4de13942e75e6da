// The official SDKs' servers: revision 2026-07-28, the SSE transport, and OAuth.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { UNUSED_MODEL, until, withService } from "../service.mjs";
import { newest } from "./newest.mjs";

const cache = process.argv[2];
const { load, names, factory } = newest(cache);
const { createMcpHandler } = load("@modelcontextprotocol/server");
const { toNodeHandler } = load("@modelcontextprotocol/node");
const sdk = (path) => load(`@modelcontextprotocol/sdk/${path}.js`);

const http = createServer().listen(0, "127.0.0.1");
await once(http, "listening");
const origin = `http://127.0.0.1:${http.address().port}`;
const app = load("express")();
http.on("request", app);

const strict = createMcpHandler(factory, { legacy: "reject" });
const both = createMcpHandler(factory);
const route = (handler) => (request, response) => toNodeHandler(handler)(request, response);
app.all("/newest", route(strict));
app.all("/both", route(both));

const streams = new Map();
app.get("/sse", async (_, response) => {
  const transport = new (sdk("server/sse").SSEServerTransport)("/messages", response);
  streams.set(transport.sessionId, transport);
  const server = new (sdk("server/mcp").McpServer)({ name: "sse", version: "1" });
  const inputSchema = { message: load("zod").string() };
  server.registerTool("echo", { inputSchema }, ({ message }) => ({ content: [{ type: "text", text: `Echo: ${message}` }] }));
  await server.connect(transport);
});
app.post("/messages", (request, response) => streams.get(request.query.sessionId).handlePostMessage(request, response));

// The SDK's example provider approves at once. It lacks refresh tokens, which are added here.
const { InvalidGrantError, InvalidTokenError } = sdk("server/auth/errors");
class Provider extends sdk("examples/server/demoInMemoryOAuthProvider").DemoInMemoryAuthProvider {
  refreshes = 0;
  async exchangeAuthorizationCode(...args) {
    const tokens = await super.exchangeAuthorizationCode(...args);
    this.grant = this.tokens.get(tokens.access_token);
    return { ...tokens, refresh_token: "refresh-0" };
  }
  async exchangeRefreshToken(_client, token) {
    if (token !== `refresh-${this.refreshes}`) throw new InvalidGrantError("it has been used");
    const access_token = crypto.randomUUID();
    this.tokens.set(access_token, this.grant);
    return { access_token, token_type: "bearer", expires_in: 3600, refresh_token: `refresh-${++this.refreshes}` };
  }
  verifyAccessToken(token) {
    return super.verifyAccessToken(token).catch((error) => Promise.reject(new InvalidTokenError(error.message)));
  }
}
const resourceServerUrl = new URL("/private", origin);
const provider = new Provider((resource) => resource?.href === resourceServerUrl.href);
const { mcpAuthRouter, getOAuthProtectedResourceMetadataUrl } = sdk("server/auth/router");
app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl, scopesSupported: ["notes"] }));
const resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(resourceServerUrl);
const { requireBearerAuth } = sdk("server/auth/middleware/bearerAuth");
app.all("/private", requireBearerAuth({ verifier: provider, requiredScopes: ["notes"], resourceMetadataUrl }), route(strict));

const open = {
  program: { command: process.execPath, args: [join(import.meta.dirname, "newest.mjs"), cache] },
  newest: { url: `${origin}/newest` },
  both: { url: `${origin}/both` },
  sse: { url: `${origin}/sse` },
  named: { url: `${origin}/sse`, transport: "sse" },
};
const servers = { ...open, private: { url: resourceServerUrl.href, auth: "oauth" } };
await withService({ ...UNUSED_MODEL, mcp: { servers } }, async ({ home, api, invoke }) => {
  const echo = async (tool) => assert.equal(await until(tool, () => invoke(tool, { message: "你好 🎉" })), "Echo: 你好 🎉");
  for (const server of Object.keys(open)) {
    await echo(`${server}__echo`);
    await assert.rejects(invoke(`${server}__echo`, {}), /invalid|validation/i);
  }
  for (const name of ["second", "third"]) {
    names.push(name);
    strict.notify.toolsChanged();
    await echo(`newest__${name}`);
  }

  const { mcpServers } = await api("/api/v1/status");
  assert.match(mcpServers.find(({ name }) => name === "private").error, /clawcrew mcp login private/);
  const args = ["--config", join(home, "openclaw.json"), "mcp", "login", "private"];
  const login = spawn(process.env.CLAWCREW_BIN, args, { env: { HOME: home }, timeout: 90_000 });
  const exited = once(login, "exit");
  let said = "";
  login.stderr.on("data", (text) => (said += text));
  const page = await fetch(await until("the link", () => /^http\S+(?=\n)/m.exec(said)?.[0]));
  assert.match(await page.text(), /close this page/);
  assert.deepEqual(await exited, [0, null], said);
  await echo("private__echo");
  for (const refreshes of [1, 2]) {
    provider.tokens.clear();
    assert.equal(await invoke("private__echo", { message: "again" }), "Echo: again");
    assert.equal(provider.refreshes, refreshes);
  }
});
console.log("The SDKs' servers work with revision 2026-07-28, over SSE and behind OAuth.");
process.exit();
