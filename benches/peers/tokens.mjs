// What a delegation costs: model calls, and o200k_base tokens over the messages and tool schemas of each, as JSON.

import { createRequire } from "node:module";
import { resolve } from "node:path";
import { request } from "./team.mjs";

/** By the number of tasks: the most tokens with all default tools, and trimmed. */
export const TOKEN_TARGETS = { 1: [6000, 4000], 3: [9500, 6500] };

/** A package that npm installed in `folder`. */
export const load = (folder, name) => createRequire(resolve(folder, "package.json"))(name);

export function tokenizer(folder) {
  const encoding = load(folder, "js-tiktoken").getEncoding("o200k_base");
  return (text) => encoding.encode(text, "all");
}

export const tokenCounter = (encode) => (value) => (value ? encode(JSON.stringify(value)).length : 0);

/** Gives the model's calls, and the ms until the coordinator had the results. Closes the conversation. */
export async function delegate(entrant, conversation, tasks, afterwards) {
  const job = entrant.model.delegate(tasks);
  const asked = performance.now();
  await conversation.ask(request(tasks));
  const last = () => JSON.stringify(job.requests.at(-1)?.messages.slice(-2)).slice(-1500);
  await entrant.until(
    () => `the results, after ${job.requests.length} model calls, of which the last ends ${last()}`,
    () => job.doneAt,
  );
  await afterwards?.();
  entrant.model.delegate(0);
  conversation.close();
  return { requests: job.requests, ms: job.doneAt - asked };
}

/** Of a new conversation, with any calls that follow in the background. */
export async function cost(entrant, tasks, count) {
  const { requests } = await delegate(entrant, await entrant.open(), tasks, () => entrant.settle());
  const tokens = requests.reduce((sum, { messages, tools }) => sum + count(messages) + count(tools), 0);
  return { requests, calls: requests.length, tokens };
}
