// A model that echoes, except that it can be asked for a long answer or for a file.
import { startModel } from "./harness.mjs";

export const LINE = "🦀 a < b & **c** `d`";
export const LINES = 600;

const call = (name, args) => ({
  tool_calls: [{ index: 0, id: `call_${name}`, type: "function", function: { name, arguments: JSON.stringify(args) } }],
});

export const startScriptedModel = () =>
  startModel((text, messages) => {
    const afterTool = messages.some((message) => message.role === "tool");
    if (text.includes("file is ready")) return "here it is";
    if (text.includes("write the sums") && !afterTool) return call("write", { path: "sums.csv", content: "1,2\n" });
    if (text.includes("write the sums"))
      return call("task_report", { status: "completed", summary: "file is ready", artifacts: ["sums.csv"] });
    if (text.includes("make a file")) return call("sessions_spawn", { agentId: "main", task: "write the sums" });
    return text.includes("at length") ? `${`${LINE}\n\n`.repeat(LINES)}the end` : `echo ${text}`;
  });
