// An agent's four files. A save names the version that it was made from, so it never undoes somebody else's.
import { useState } from "preact/hooks";
import { ApiError, get, path, send } from "../../lib/api.mjs";
import { Cell, useCell } from "../../lib/cell.mjs";
import { useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { go } from "../../lib/router.mjs";
import { t } from "../../lib/words.mjs";
import { Action, Choice, report } from "../../parts/controls.mjs";
import { Note, loaded } from "../../parts/layout.mjs";
import { Code } from "../../parts/markdown.mjs";

/** @type {Record<string, Phrase>} */
const FILES = {
  "AGENTS.md": "Its job, and how to do it.",
  "SOUL.md": "Its character and tone.",
  "TOOLS.md": "Notes on its tools.",
  "MEMORY.md": "What it remembers. The agent writes here too.",
};

/** Unsaved texts by route, each with the file that it started from. They last while the person looks elsewhere. */
const drafts = new Cell(/** @type {Record<string, {text: string, base: AgentFile}>} */ ({}));
addEventListener("beforeunload", (event) => Object.keys(drafts.value).length > 0 && event.preventDefault());

/** A text box knows only one kind of line ending. @param {string} text */
const plain = (text) => text.replaceAll("\r\n", "\n");

/** @param {{route: string, name: string, file: AgentFile}} props */
function Text({ route, name, file }) {
  const draft = useCell(drafts)[route];
  // What a save or a conflict showed, until the file is next read.
  const [known, setKnown] = useState({ after: file, file });
  const current = known.after === file ? known.file : file;
  const [saved, setSaved] = useState(false);
  const conflict = draft && draft.base.version !== current.version;
  const discard = () => {
    const { [route]: _, ...others } = drafts.value;
    drafts.set(others);
  };
  /** @param {string} text @param {AgentFile} base */
  const edit = (text, base) => (text === plain(base.text) ? discard() : drafts.set({ ...drafts.value, [route]: { text, base } }));
  /** @param {AgentFile} base */
  const save = async (base) => {
    const text = base.text.includes("\r\n") ? draft.text.replaceAll("\n", "\r\n") : draft.text;
    try {
      const written = await send(route, { text, version: base.version }, "PUT");
      setKnown({ after: file, file: written });
      setSaved(true);
      edit(drafts.value[route]?.text ?? draft.text, written);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      setKnown({ after: file, file: await get(route) });
    }
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (draft) save(draft.base).catch(report);
  };
  return html`
    ${conflict && html`
      <${Note}>
        <div class="stack">
          <span>
            ${t("{name} changed while you were editing. Nothing was overwritten. Work the change into your text, or drop yours.", { name })}
          </span>
          <${Code} label=${t("The file as it is now")} text=${current.text} />
        </div>
      <//>`}
    <textarea class="mono editor" data-entry aria-label=${name} spellcheck=${false}
      value=${draft?.text ?? plain(current.text)}
      placeholder=${t("This file is empty. What you save here is part of the agent's next prompt.")} onKeyDown=${onKeyDown}
      onInput=${(/** @type {{currentTarget: HTMLTextAreaElement}} */ event) => edit(event.currentTarget.value, draft?.base ?? current)} />
    <div class="row wrap">
      ${draft ? html`
        <${Action} look="primary" run=${() => save(conflict ? current : draft.base)}>
          ${conflict ? t("Replace it with my text") : t("Save")}
        <//>
        <button class="button" onClick=${discard}>${t("Drop my changes")}</button>`
        : html`<button class="button primary" disabled>${t("Save")}</button>`}
      <span class="muted" role="status">${draft ? t("Not saved") : saved && t("Saved. The next turn uses it.")}</span>
    </div>`;
}

/** @param {{route: string, name: string}} props */
function File({ route, name }) {
  /** @type {Answered<AgentFile>} */
  const answer = useData(route);
  return loaded(answer, (file) => html`<${Text} route=${route} name=${name} file=${file} />`);
}

/** @param {{agent: string, name?: string}} props */
export function Editor({ agent, name = "AGENTS.md" }) {
  const unsaved = useCell(drafts);
  const routeOf = (/** @type {string} */ file) => path`/agents/${agent}/files/${file}`;
  return html`
    <div class="stack">
      <div class="row wrap">
        <${Choice} label=${t("Files")} value=${name}
          onChange=${(/** @type {string} */ file) => go("agents", agent, "files", file)}
          options=${Object.keys(FILES).map((file) => [file, routeOf(file) in unsaved ? `${file} •` : file])} />
        <span class="muted">${Object.hasOwn(FILES, name) && t(FILES[name])}</span>
      </div>
      <${File} key=${name} route=${routeOf(name)} name=${name} />
    </div>`;
}
