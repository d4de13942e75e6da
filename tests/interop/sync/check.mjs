import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { until, withService } from "../service.mjs";

const MESSAGES = 40;

const model = createServer(async (request, response) => {
  const [, number] = (await json(request)).messages.at(-1).content.match(/question-(\d+)-/);
  const chunk = { choices: [{ delta: { content: `answer-${number}-` }, finish_reason: "stop" }] };
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
});
await once(model.listen(0, "127.0.0.1"), "listening");
const provider = { api: "openai-completions", baseUrl: `http://127.0.0.1:${model.address().port}/v1` };

/** Each system call with the lines on which it began and ended. Threads interleave, so those may differ. */
function parse(trace) {
  const calls = [];
  const unfinished = new Map();
  trace.split("\n").forEach((line, at) => {
    const [, thread, text] = line.match(/^(\d+) +(.*)/) ?? [];
    if (text?.startsWith("<...")) {
      Object.assign(unfinished.get(thread) ?? {}, { end: at, failed: text.includes("= -1") });
    } else if (text) {
      calls.push({ text, start: at, end: at, failed: / = -1 \w+ \(.*\)$/.test(text) });
      unfinished.set(thread, calls.at(-1));
    }
  });
  return calls;
}

await withService({ models: { providers: { fake: provider } }, agents: { defaults: { model: "fake/m" } } }, async ({ home, api }) => {
  const { pid } = JSON.parse(readFileSync(join(home, "store/service.json")));
  const trace = join(home, "trace");
  const watched = "trace=pwrite64,fdatasync,sync_file_range,write,writev,sendto,sendmsg";
  const strace = spawn("strace", ["-f", "-y", "-s", "600000", "-e", watched, "-o", trace, "-p", pid]);
  let said = "";
  strace.stderr.on("data", (text) => {
    said += text;
  });
  await until("strace to attach", () => said.includes("attached"));

  // All at once, so that commits are grouped and the polls race the syncs.
  const talks = Array.from({ length: MESSAGES }, async (_, number) => {
    const room = `/api/v1/rooms/room${number}/messages`;
    const { requestId } = await api(room, { sender: "ann", text: `question-${number}-` });
    const deadline = Date.now() + 60_000;
    while (!(await api(room)).some((message) => message.kind === "reply")) assert.ok(Date.now() < deadline, "no reply");
    return [
      [`question-${number}-`, `\\"requestId\\":\\"${requestId}\\"`],
      [`answer-${number}-`, `answer-${number}-`],
    ];
  });
  const pairs = (await Promise.all(talks)).flat();
  // The first fills the log, so the second moves it to sled.
  for (const text of ["question-0-".repeat(60_000), "question-0-"]) await api("/api/v1/rooms/long/messages", { sender: "ann", text });
  strace.kill("SIGINT");
  await once(strace, "exit");

  const calls = parse(readFileSync(trace, "utf8"));
  const on = (file, name) => calls.filter(({ text, failed }) => !failed && new RegExp(`^${name}\\(\\d+<[^>]*/store/${file}>`).test(text));
  const [writes, syncs] = [on("log", "pwrite64"), on("log", "fdatasync")];
  const sends = calls.filter(({ text }) => /^\w+\(\d+<(socket|TCP)/.test(text));
  for (const [stored, shown] of pairs) {
    const write = writes.find(({ text }) => text.includes(stored));
    const send = sends.find(({ text }) => text.includes(shown));
    assert.ok(write && send, `${stored} was written and shown`);
    assert.ok(
      syncs.some((sync) => write.end < sync.start && sync.end < send.start),
      `${stored} was shown before it was synced`,
    );
  }
  const [moved, emptied] = [on("db", "pwrite64"), writes.find(({ text }) => /, 4, 0[) ]/.test(text))];
  assert.ok(moved.length > 0 && emptied, "the log moved to sled");
  assert.deepEqual(on("db", "sync_file_range"), [], "sled's writes are synced for real");
  for (const write of moved.filter(({ start }) => start < emptied.start)) {
    assert.ok(on("db", "fdatasync").some((sync) => write.end < sync.start && sync.end < emptied.start), "the log was emptied too early");
  }
  console.log(`${MESSAGES} acks and ${MESSAGES} replies each came after an fdatasync of their data (${syncs.length} in all)`);
});
model.close();
