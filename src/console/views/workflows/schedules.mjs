// What runs by the clock.
import { useState } from "preact/hooks";
import { path, send } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { go, to } from "../../lib/router.mjs";
import { lastRoom } from "../../lib/settings.mjs";
import { useTeam } from "../../lib/team.mjs";
import { chatName, t } from "../../lib/words.mjs";
import { Action, Choice, Dialog, Field, Form } from "../../parts/controls.mjs";
import { Ago, Empty, Table, loaded } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";
import { WorkflowPage } from "./runs.mjs";

/** @type {Record<string, string>} */
const EXAMPLES = { cron: "0 9 * * 1-5", every: "2h", at: "2030-01-31T09:00" };

/** @param {{onClose: () => void}} props */
function Add({ onClose }) {
  const { agents, status } = useTeam();
  const [kind, setKind] = useState("cron");
  return html`
    <${Dialog} title=${t("New schedule")} onClose=${onClose}>
      <${Form} submit=${t("Add")}
        run=${(/** @type {Record<string, string>} */ fields) => send("/schedules", fields).then(onClose)}>
        <${Field} label=${t("Message")}><textarea name="message" rows="2" required /><//>
        <${Field} label=${t("Agent")}>
          <select name="agentId">
            ${agents.map(({ id, name }) => html`<option value=${id} defaultSelected=${id === status?.coordinator}>${name}</option>`)}
          </select>
        <//>
        <${Field} label=${t("Room")}><input name="to" defaultValue=${lastRoom.value} required /><//>
        <div class="row">
          <${Choice} label=${t("When")} value=${kind} onChange=${setKind}
            options=${[["cron", "Cron"], ["every", t("Every")], ["at", t("Once")]]} />
          <input class="grow mono" name=${kind} aria-label=${t("When")} placeholder=${EXAMPLES[kind]} required />
        </div>
      <//>
    <//>`;
}

export function Schedules() {
  const [adding, setAdding] = useState(false);
  /** @type {Answered<ScheduleView[]>} */
  const answer = useData("/schedules", on("task"), 15_000);
  const added = () => {
    setAdding(false);
    answer.reload();
  };
  const remove = async (/** @type {ScheduleView} */ { id, name }) => {
    if (confirm(t("Remove the schedule “{name}”?", { name }))) await send(path`/schedules/${id}`, undefined, "DELETE").then(answer.reload);
  };
  return html`
    <${WorkflowPage} current="schedules"
      actions=${html`<button class="button primary" onClick=${() => setAdding(true)}>${t("New schedule")}</button>`}>
      ${loaded(answer, (schedules) => (schedules.length ? html`
        <${Table} head=${[t("Schedules"), t("When"), t("Next"), t("Last run"), ">"]} rows=${schedules.map((it) => [
          html`
            <span class="title">${it.name}</span><div class="muted clamp">${it.does !== it.name && `${it.does} · `}@${it.agentId} · ${chatName(it.chat)}</div>`,
          html`<code>${it.when}</code>`,
          it.nextAt ? html`<${Ago} at=${it.nextAt} />` : "–",
          it.problem ?? (it.lastRunId && it.lastState ? html`<a class="bare" href=${to("runs", it.lastRunId)}><${State} state=${it.lastState} /></a>` : null),
          html`
            <${Action} look="small" run=${async () => go("runs", (await send(path`/schedules/${it.id}/run`)).id)}>${t("Run now")}<//> ${""}
            <${Action} look="quiet small" run=${() => remove(it)}>${t("Remove")}<//>`,
        ])} />` : html`
        <${Empty} icon="clock" title=${t("Nothing is scheduled")}>
          ${t("Add a schedule here, or ask the coordinator: “every weekday at 9, brief me”.")}
        <//>`))}
      ${adding && html`<${Add} onClose=${added} />`}
    <//>`;
}
