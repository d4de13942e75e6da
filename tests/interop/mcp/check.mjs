import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { UNUSED_MODEL, until, withService } from "../service.mjs";

const program = resolve(process.argv[2], "node_modules/@modelcontextprotocol/server-everything/dist/index.js");

const probe = createServer().listen(0, "127.0.0.1");
await once(probe, "listening");
const { port } = probe.address();
await once(probe.close(), "close");
// The server has no setting for its address, and would listen on all.
const onLoopback = `data:text/javascript,import { Server } from "node:net"; const { listen } = Server.prototype;
  Server.prototype.listen = function (port, ready) { return listen.call(this, port, "127.0.0.1", ready); };`;
const serveHttp = () =>
  spawn(process.execPath, ["--import", onLoopback, program, "streamableHttp"], { env: { PORT: port }, stdio: "ignore" });

let http = serveHttp();
const servers = {
  local: { command: process.execPath, args: [program, "stdio"], env: { GREETING: "hi" } },
  remote: { url: `http://127.0.0.1:${port}/mcp` },
};
try {
  await withService({ ...UNUSED_MODEL, mcp: { servers }, tools: { deny: ["remote__get-env"] } }, async ({ invoke }) => {
    for (const server of Object.keys(servers)) {
      const call = (tool, args) => invoke(`${server}__${tool}`, args);
      assert.equal(await until(server, () => call("echo", { message: "你好 🎉" })), "Echo: 你好 🎉");
      assert.match(await call("get-sum", { a: 2, b: 3 }), /is 5/);
      assert.match(await call("get-tiny-image"), /Picture saved as inbox\/pictures\/\w+-\w{10}\.png/);
      assert.match(await call("get-resource-links", { count: 1 }), /\[resource /);
      assert.match(await call("get-structured-content", { location: "Chicago" }), /temperature/);
      assert.match(await call("trigger-long-running-operation", { duration: 0.2, steps: 2 }), /completed/);
      await assert.rejects(call("get-sum", { a: "two" }), /invalid/i);
    }
    assert.equal(JSON.parse(await invoke("local__get-env")).GREETING, "hi");
    await assert.rejects(invoke("remote__get-env"), /not allowed/);

    // A restart between two calls goes unnoticed.
    http.kill();
    await once(http, "exit");
    http = serveHttp();
    await until("the restart", () => fetch(servers.remote.url));
    assert.equal(await invoke("remote__echo", { message: "again" }), "Echo: again");

    http.kill();
    await once(http, "exit");
    await assert.rejects(invoke("remote__echo", { message: "down" }), /MCP server remote cannot be reached: .*Connection refused/);
    http = serveHttp();
    assert.equal(await until("the server to be back", () => invoke("remote__echo", { message: "up" })), "Echo: up");
  });
} finally {
  http.kill();
}
console.log("server-everything works over stdio and streamable HTTP.");
