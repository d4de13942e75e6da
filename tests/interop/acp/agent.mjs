// Writes a file once it has permission, or works until it is cancelled.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { agent, methods, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

let folder;
const sessionId = "only";
const options = [
  { optionId: "yes", name: "Allow", kind: "allow_once" },
  { optionId: "no", name: "Reject", kind: "reject_once" },
];

agent({ name: "scribbler" })
  .onRequest(methods.agent.initialize, () => ({ protocolVersion: PROTOCOL_VERSION, agentCapabilities: {} }))
  .onRequest(methods.agent.session.new, ({ params }) => {
    folder = params.cwd;
    return { sessionId };
  })
  .onNotification(methods.agent.session.cancel, () => writeFileSync(join(folder, "cancelled"), ""))
  .onRequest(methods.agent.session.prompt, async ({ params, client }) => {
    if (params.prompt[0].text.endsWith("Work for ever")) {
      writeFileSync(join(folder, "working"), "");
      await new Promise(() => {});
    }
    const update = (update) => client.notify(methods.client.session.update, { sessionId, update });
    const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
    const toolCall = { toolCallId: "1", title: "Write poem.txt", kind: "edit", rawInput: { path: "poem.txt" } };
    await say("I need a file.");
    await update({ sessionUpdate: "tool_call", ...toolCall });
    const { outcome } = await client.request(methods.client.session.requestPermission, { sessionId, toolCall, options });
    if (outcome.optionId === "yes") {
      writeFileSync(join(folder, "poem.txt"), "床前明月光");
      await say("```json\n");
      await say(`${JSON.stringify({ status: "completed", summary: "Written.", artifacts: ["poem.txt"] })}\n\`\`\``);
    } else {
      await say("I was not allowed to.");
    }
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
