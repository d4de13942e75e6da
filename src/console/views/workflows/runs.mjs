// Workflow runs, and starting one.
import { useState } from "preact/hooks";
import { path, send } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { go, to } from "../../lib/router.mjs";
import { chatName, duration, t } from "../../lib/words.mjs";
import { Dialog, Field, Form, usePaging } from "../../parts/controls.mjs";
import { Ago, Empty, Page, Table, Tabs, loaded } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";

const PAGE = 50;

/** @param {{current: string, actions?: Children, children: Children}} props */
export const WorkflowPage = ({ current, actions, children }) => html`
  <${Page} title=${t("Workflows")} actions=${actions} tabs=${html`
    <${Tabs} current=${to(current)}
      tabs=${[[to("workflows"), t("Runs")], [to("schedules"), t("Schedules")], [to("hub"), t("Hub")]]} />`}>
    ${children}
  <//>`;

/** @param {{names: string[], onClose: () => void}} props */
function Start({ names, onClose }) {
  const start = async (/** @type {Record<string, string>} */ { workflow, args = "{}" }) =>
    go("runs", (await send("/runs", { workflow, args: JSON.parse(args) })).id);
  return html`
    <${Dialog} title=${t("Run a workflow")} onClose=${onClose}>
      <${Form} run=${start} submit=${t("Run")}>
        <${Field} label=${t("Workflow")}>
          <select name="workflow">${names.map((name) => html`<option>${name}</option>`)}</select>
        <//>
        <${Field} label=${t("Arguments, as JSON")}><textarea name="args" class="mono" rows="3" placeholder="{}" /><//>
      <//>
    <//>`;
}

export function Runs() {
  const { limit, more } = usePaging(PAGE);
  const [starting, setStarting] = useState(false);
  /** @type {Answered<RunView[]>} */
  const latest = useData(path`/runs?limit=${limit}`, on("task", "approval"));
  /** @type {Answered<string[]>} */
  const { data: names = [] } = useData("/workflows");
  const start = names.length > 0 && html`
    <button class="button primary" onClick=${() => setStarting(true)}>${t("Run a workflow")}</button>`;
  return html`
    <${WorkflowPage} current="workflows" actions=${start}>
      ${loaded(latest, (runs) => (runs.length ? html`
        <${Table} head=${[t("Runs"), t("State"), `>${t("Time")}`]} rows=${runs.map((run) => [
          html`
            <a class="bare title clamp" href=${to("runs", run.id)}>${run.title}</a>
            <div class="muted clamp">
              <span class="id">${run.id}</span> · ${chatName(run.chat)} · <${Ago} at=${run.createdAt} />${run.waitsFor.map((wait) => ` · ${wait.text}`)}
            </div>`,
          html`<${State} state=${run.state} />`,
          duration(run.durationMs),
        ])} />
        ${more(runs)}` : html`
        <${Empty} icon="workflows" title=${t("No runs yet")}>
          ${t("A workflow is a file of steps in the home's “workflows” folder. Start one here, or with /run NAME in a room.")}
        <//>`))}
      ${starting && html`<${Start} names=${names} onClose=${() => setStarting(false)} />`}
    <//>`;
}
