// A scripted team with something to show in every view.
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Service, listen, startModel, until } from "./harness.mjs";

export const ANSWER = `The brief is ready, and the reviewer approved it. **Annual billing is where we lose:**

| Plan | Monthly | Annual |
|---|--:|--:|
| Ours | $24 | $259 |
| Market median | $22 | $211 |

I suggest raising the annual discount from 10% to 20% in \`pricing.yaml\`.`;

const RELEASE = `name: release notes
args: { version: { default: "2.4" } }
steps:
  - id: changes
    run: echo '{"count":14,"breaking":false}'
  - id: gather
    parallel:
      branches:
        - { id: tests, run: echo 412 passed }
        - { id: draft, agent: writer, task: "Draft the notes for release \${version}" }
  - id: migration
    run: echo guide
    when: $changes.json.breaking == true
  - id: confirm
    approval: Publish the release notes?
  - id: publish
    run: echo published
    when: $confirm.approved
`;

const spawn = (agentId, task, label) => ["sessions_spawn", { agentId, task, label }];
const report = (summary, more) => ({ calls: [["task_report", { status: "completed", summary, ...more }]] });

/** What each agent answers, after `pace` milliseconds. */
function script(pace, gates) {
  let overloaded = true;
  const coordinator = (asked) => {
    const said = /: (say|stream) ([\s\S]*)/.exec(asked);
    if (said) return { text: said[1] === "say" ? said[2] : ["It starts, ", gates.stream.opened, said[2]] };
    if (asked.includes("cancelled")) return { text: "That task was cancelled." };
    if (asked.includes("needs_input")) return { text: "Which region should the forecast cover?" };
    if (asked.includes("is written")) return { text: ANSWER };
    if (asked.includes("median is")) return { calls: [spawn("writer", "Write a one-page pricing brief.", "Write the pricing brief")] };
    if (asked.includes("Finding:")) return { text: /Finding: (.*)/.exec(asked)[1] };
    if (asked.includes("pricing")) return { calls: [spawn("research", "Collect the prices of five competitors.", "Collect competitors' prices")] };
    if (/please/i.test(asked)) return { calls: [spawn("research", asked.replace(/^.*?please /is, "").replace(/^./, (first) => first.toUpperCase()))] };
    return { text: "好的，我来安排。" };
  };
  const research = async (asked, results) => {
    await Object.entries(gates).find(([word]) => asked.includes(word))?.[1].opened;
    if (asked.includes("competitors")) {
      if (overloaded) {
        overloaded = false;
        return { status: 503 };
      }
      return report("The market median is $22 a month, and four of five give 20% off a year.", { evidence: ["Five public price pages"] });
    }
    if (/a format/i.test(asked)) {
      return results.length ? report(`Finding: ${results[0].trim()}`) : { calls: [["ask", { question: "Which *format*?", options: ["PDF", "Word"] }]] };
    }
    if (/forecast/i.test(asked)) return report("The region is not named.", { status: "needs_input", missing: ["The region"] });
    if (/count/i.test(asked)) {
      return results.length ? report(`Finding: the command said ${results[0].trim()}`) : { calls: [["exec", { command: "seq 1 42 | wc -l" }]] };
    }
    return report("Finding: all is well.");
  };
  const writer = (asked, results) => {
    if (asked.includes("Every figure")) return report("The brief is written and reviewed.", { artifacts: ["pricing-brief.md"] });
    if (!asked.includes("pricing brief")) return { text: "## Release 2.4\n\n- Faster search\n- A dark theme" };
    if (results.length) return { calls: [spawn("reviewer", "Check the brief against the prices.", "Check the figures")] };
    return { calls: [["write", { path: "pricing-brief.md", content: `# Pricing\n\n${ANSWER}\n` }]] };
  };
  const reviewer = () => report("Every figure matches its source.", { verdict: "approved" });
  return async ({ agent, asked, results }) => {
    await sleep(agent === "coordinator" ? pace / 2 : pace);
    return { coordinator, research, writer, reviewer }[agent](asked, results);
  };
}

/** As much of Telegram as a bot needs. It refuses every message to a group. */
async function startTelegram() {
  const updates = [];
  const url = await listen(async (request, response) => {
    const [method, body] = [request.url.split("/").pop(), await json(request).catch(() => ({}))];
    let result = true;
    if (method === "getMe") result = { id: 1, is_bot: true, first_name: "Crew", username: "crew_bot" };
    if (method === "getUpdates") result = await sleep(200).then(() => updates.slice(body.offset ? body.offset - 1 : 0));
    if (method === "sendMessage") result = { message_id: 1000 + updates.length };
    if (method !== "sendMessage" || body.chat_id > 0) return response.end(JSON.stringify({ ok: true, result }));
    response.writeHead(403).end(JSON.stringify({ ok: false, error_code: 403, description: "Forbidden: bot was kicked" }));
  });
  const write = (chat, name, text) => {
    const [id, from] = [updates.length + 1, { id: chat.id > 0 ? chat.id : 7, is_bot: false, first_name: name }];
    updates.push({ update_id: id, message: { message_id: id, date: Math.floor(Date.now() / 1000), chat, from, text } });
  };
  return { url, write };
}

/** Starts the team. A task whose text has the name of one of `gates` waits until that gate is opened. */
export async function startTeam({ pace = 0, gates: names = [] } = {}) {
  const gate = () => {
    let open;
    const opened = new Promise((resolve) => {
      open = () => resolve();
    });
    return { open, opened };
  };
  const gates = Object.fromEntries(names.map((name) => [name, gate()]));
  const telegram = await startTelegram();
  const service = new Service(await startModel(script(pace, gates)), {
    agents: { research: { tools: { exec: { ask: "always" } }, budgets: { daily: { usd: 0.5 } } } },
    budgets: { daily: { tokens: 600_000 } },
    channels: { telegram: { botToken: "1:unused-token", apiRoot: telegram.url, groups: { "-100": { requireMention: false } } } },
    bindings: [
      { agentId: "coordinator", match: { channel: "telegram" } },
      { agentId: "writer", match: { channel: "web", peer: { kind: "group", id: "blog" } } },
      { agentId: "coordinator", match: { channel: "telegram", peer: { kind: "group", id: "-100" } } },
    ],
    routes: [{ keywords: ["proofread"], agentId: "reviewer" }],
  });
  service.write("workflows/release.lobster", RELEASE);
  await service.start();

  /** Leaves a pairing request, a refused delivery and a message from a group that is not listed. */
  const useTelegram = async () => {
    telegram.write({ id: 42, type: "private" }, "Sam", "Hello, can I use this bot?");
    telegram.write({ id: -200, type: "group", title: "Book club" }, "Noor", "What shall we read next?");
    telegram.write({ id: -100, type: "group", title: "Support" }, "李雷", "明天的发布准备好了吗？");
    await until("the refusal", async () => (await service.api("/channels")).undelivered.some((it) => it.state === "refused"));
  };
  return { service, gates, useTelegram };
}
