// A message for a task that is under way.
import { useState } from "preact/hooks";
import { path, send } from "../lib/api.mjs";
import { html } from "../lib/html.mjs";
import { t } from "../lib/words.mjs";
import { Field, Form } from "./controls.mjs";

/** @param {{task: TaskView}} props */
export function Steer({ task }) {
  const [sent, setSent] = useState(0);
  const steer = async (/** @type {Record<string, string>} */ { text }) => {
    await send(path`/tasks/${task.id}/steer`, { text });
    setSent(sent + 1);
  };
  return html`
    <div class="card padded">
      <${Form} key=${sent} run=${steer} submit=${t("Send")}>
        <${Field} label=${t("A message for this task")}><textarea name="text" rows="2" required /><//>
      <//>
      ${sent > 0 && html`<p class="muted" role="status">${t("Sent. The history shows when it has been read.")}</p>`}
    </div>`;
}
