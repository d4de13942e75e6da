// A scripted OpenAI-compatible model that answers at once. Contestants differ only in how it spells their tool calls.

import { once } from "node:events";
import { createServer } from "node:http";
import { ANSWER, COORDINATOR, result, SPECIALISTS } from "./team.mjs";

/** One delegation in progress. */
class Job {
  /** Every call that the model got meanwhile. */
  requests = [];
  /** When the coordinator's model first had every result. */
  doneAt;
  /** While set, specialists get no answer. */
  hanging = false;
  hung = 0;
  #spawned = false;
  #reported = 0;

  constructor(tasks, script) {
    this.agents = SPECIALISTS.slice(0, tasks);
    this.script = script;
  }

  /** Text, a list of `[tool, arguments]`, or nothing to hang. */
  reply(body) {
    this.requests.push(body);
    const { spawn, report = (text) => text, wait, isSpecialist = ({ model }) => model !== COORDINATOR } = this.script;
    // Housekeeping, such as a title or a note for memory.
    if (!body.tools?.length) return ANSWER;
    if (isSpecialist(body)) {
      if (!this.hanging) return report(result(++this.#reported));
      this.hung++;
      return;
    }
    if (!this.#spawned) {
      this.#spawned = true;
      return spawn(this.agents, body);
    }
    const heard = JSON.stringify(body.messages);
    if (!this.agents.every((_, at) => heard.includes(result(at + 1)))) return wait?.(body) ?? "I have no result.";
    this.doneAt ??= performance.now();
    return ANSWER;
  }
}

export async function startModel(script) {
  let job;
  const server = createServer((request, response) => {
    const pieces = [];
    request.on("data", (piece) => pieces.push(piece));
    request.on("end", () => {
      if (!request.url.endsWith("/chat/completions")) return response.writeHead(404).end();
      const body = JSON.parse(Buffer.concat(pieces));
      const reply = job ? job.reply(body) : ANSWER;
      if (reply?.tooLong) refuse(response, reply.tooLong);
      else if (reply) respond(response, body, reply, job?.inputTokens);
    });
  });
  // Or a connection could close just as a contestant reuses it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** The coordinator hands out this many tasks at its next call. With none, it answers everything itself. */
    delegate(tasks) {
      job = tasks ? new Job(tasks, script) : undefined;
      return job;
    },
    /** From now on `player.reply(body)` answers, and `player.inputTokens` is the usage that is reported. */
    play(player) {
      job = player;
    },
    close() {
      server.close().closeAllConnections();
    },
  };
}

function refuse(response, window) {
  const message = `This model's maximum context length is ${window} tokens.`;
  const error = { message, type: "invalid_request_error", code: "context_length_exceeded" };
  response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error }));
}

function respond(response, { model, stream }, reply, input = 1000) {
  const toCall = ([name, args], index) => {
    const id = `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`;
    return { index, id, type: "function", function: { name, arguments: JSON.stringify(args) } };
  };
  const isText = typeof reply === "string";
  const message = { role: "assistant", ...(isText ? { content: reply } : { tool_calls: reply.map(toCall) }) };
  const choice = { index: 0, finish_reason: isText ? "stop" : "tool_calls", [stream ? "delta" : "message"]: message };
  const json = JSON.stringify({
    id: `chatcmpl-${crypto.randomUUID()}`,
    object: stream ? "chat.completion.chunk" : "chat.completion",
    created: Math.floor(Date.now() / 1000),
    model,
    choices: [choice],
    usage: { prompt_tokens: input, completion_tokens: 10, total_tokens: input + 10 },
  });
  response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
  response.end(stream ? `data: ${json}\n\ndata: [DONE]\n\n` : json);
}
