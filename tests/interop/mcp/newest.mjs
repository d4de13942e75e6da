// A server on version 2 of the official SDK that takes only revision 2026-07-28. Run as a program, it serves stdio.
import { createRequire } from "node:module";
import { resolve } from "node:path";

export function newest(cache) {
  const load = createRequire(resolve(cache, "package.json"));
  const { McpServer, fromJsonSchema } = load("@modelcontextprotocol/server");
  const names = ["echo"];
  // The revision has the client repeat such an argument in a header, and the SDK checks that it does.
  const message = { type: "string", "x-mcp-header": "Message" };
  const inputSchema = fromJsonSchema({ type: "object", properties: { message }, required: ["message"] });
  const factory = () => {
    const server = new McpServer({ name: "newest", version: "1" });
    for (const name of names) {
      server.registerTool(name, { inputSchema }, ({ message }) => ({ content: [{ type: "text", text: `Echo: ${message}` }] }));
    }
    return server;
  };
  return { load, names, factory };
}

if (process.argv[1] === import.meta.filename) {
  const { load, factory } = newest(process.argv[2]);
  load("@modelcontextprotocol/server/stdio").serveStdio(factory, { legacy: "reject" });
}
