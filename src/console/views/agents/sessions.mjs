// An agent's sessions, and one of them.
import { path } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { chatName, count, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { usePaging } from "../../parts/controls.mjs";
import { Ago, Empty, Page, Table, loaded } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";
import { Transcript } from "../../parts/transcript.mjs";

const PAGE = 100;

/** @param {SessionView} session */
const titleOf = ({ ownerKey, chat }) => (ownerKey ? t("A task from {chat}", { chat: chatName(chat) }) : chatName(chat));

/** @param {{agent: string}} props */
export function Sessions({ agent }) {
  const { limit, more } = usePaging(PAGE, "Show more");
  // Sessions come in the order of their keys, where those of tasks would bury the rooms and chats that follow them.
  const pastTasks = `agent:${agent}:subagent;`;
  /** @type {Answered<SessionView[]>[]} */
  const [first, later] = [
    useData(path`/sessions?agent=${agent}&limit=${limit}`, on("session", "task")),
    useData(path`/sessions?agent=${agent}&limit=${limit}&after=${pastTasks}`, on("session", "task")),
  ];
  return loaded(first, (page) => {
    const sessions = [...new Map([...page, ...(later.data ?? [])].map((session) => [session.key, session])).values()];
    sessions.sort((a, b) => Number(!!a.ownerKey) - Number(!!b.ownerKey) || Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
    if (!sessions.length) {
      return html`
        <${Empty} icon="rooms" title=${t("No sessions yet")}>
          ${t("Write @{id} in a room to talk to this agent.", { id: agent })}
        <//>`;
    }
    return html`
      <${Table} head=${[t("Session"), t("State"), `>${t("Steps")}`, `>${t("Updated")}`]} rows=${sessions.map((session) => [
        html`
          <a class="bare title" href=${to("sessions", session.key)}>${titleOf(session)}</a><div class="id muted">${session.key}</div>`,
        html`<${State} state=${session.state} />`,
        count(session.entries),
        html`<${Ago} at=${session.updatedAt} />`,
      ])} />
      ${more(page)}`;
  });
}

/** @param {{session: string}} props */
export function Session({ session: key }) {
  /** @type {Answered<SessionView>} */
  const answer = useData(path`/sessions/${key}`, on("session", "task", "message"));
  return loaded(answer, (session) => html`
    <${Page} title=${titleOf(session)} back=${to("agents", session.agentId, "sessions")}
      about=${html`<${State} state=${session.state} /><${AgentLink} id=${session.agentId} /><span class="id">${key}</span>`}
      actions=${html`<a class="button" href=${to("agents", session.agentId, "prompt", key)}>${t("Prompt")}</a>`}>
      <${Transcript} session=${key} live=${session.state === "working"} />
    <//>`);
}
