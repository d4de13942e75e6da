// An MCP server over stdio with as many tools as its first argument says. Once it has listed them, it makes the file
// that its second argument names.

import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const VERBS = ["list", "get", "create", "update", "delete", "search"];
const THINGS =
  "issue comment project label milestone release branch review team page folder event contact invoice order";

function tool(number) {
  const things = THINGS.split(" ");
  const [verb, round] = [VERBS[number % VERBS.length], Math.floor(number / VERBS.length)];
  const thing = things[round % things.length] + (round < things.length ? "" : Math.floor(round / things.length));
  const text = (description) => ({ type: "string", description });
  const properties = {
    workspace: text(`The workspace that holds the ${thing}, by its name or its id`),
    id: text(`The id of the ${thing}, as an earlier call gave it`),
    query: text("Words that must occur in the title or in the body"),
    fields: text("The fields to return, with commas between them"),
    limit: { type: "integer", description: "How many results to return at most, up to 100" },
  };
  return {
    name: `${verb}_${thing}`,
    description: `Use this to ${verb} ${thing} records in the company's tracker. It returns them as JSON, newest first.`,
    inputSchema: { type: "object", properties, required: ["workspace"] },
  };
}

const methods = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "tracker", version: "1.0.0" },
  }),
  ping: () => ({}),
  "tools/list": () => {
    writeFileSync(process.argv[3], "");
    return { tools: Array.from({ length: Number(process.argv[2]) }, (_, number) => tool(number)) };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (id === undefined) continue;
  const answer = methods[method]
    ? { result: methods[method]() }
    : { error: { code: -32601, message: "No such method" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
