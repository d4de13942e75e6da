// The worker processes that run remote agents' turns.
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { duration, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { Note, Section, Table } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";

/** A worker that comes or goes sends no event. */
const REFRESH_MS = 4000;

/** @param {RemoteAgent} remote */
function troubles({ agent, problem, refusedVersion, waiting, workers }) {
  const lines = [
    problem,
    !workers.length && t("No worker is online."),
    refusedVersion && t("A worker of version {version} was refused.", { version: refusedVersion }),
    waiting > 0 && t("Turns that wait for a worker: {n}", { n: waiting }),
  ].filter(Boolean);
  return lines.length > 0 && html`
    <${Note} key=${agent} tone=${problem ? "bad" : "wait"}>
      <strong>@${agent}</strong>${lines.map((line) => html`<div>${line}</div>`)}
    <//>`;
}

export function Workers() {
  /** @type {Answered<StatusView>} */
  const { data: status } = useData("/status", on("task"), REFRESH_MS);
  const remotes = status?.remoteAgents ?? [];
  const rows = remotes.flatMap(({ agent, workers }) =>
    workers.map(({ name, version, turns, slots, silentSeconds, stopping }) => [
      html`<span class="title">${name}</span><div class="id muted">${version}</div>`,
      html`<${AgentLink} id=${agent} />`,
      html`<${State} state=${stopping ? "stopping" : turns ? "working" : "idle"} />`,
      `${turns} / ${slots}`,
      t("{time} ago", { time: duration(Math.max(1, silentSeconds) * 1000) }),
    ]),
  );
  return remotes.length > 0 && html`
    <${Section} title=${t("Workers")}>
      <div class="stack">
        ${remotes.map(troubles)}
        ${rows.length > 0 && html`
          <${Table} head=${[t("Worker"), t("Agent"), t("State"), `>${t("Turns")}`, `>${t("Last heartbeat")}`]} rows=${rows} />`}
      </div>
    <//>`;
}
