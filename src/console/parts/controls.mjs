// Buttons, forms and dialogs.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Cell, useCell } from "../lib/cell.mjs";
import { html } from "../lib/html.mjs";
import { t } from "../lib/words.mjs";
import { Icon } from "./icon.mjs";
import { Note } from "./layout.mjs";

const failure = new Cell("");

/** @param {unknown} error */
const describe = (error) => (error instanceof Error ? error.message : `${error}`);

/** Tells the person of something that failed. @param {unknown} error */
export const report = (error) => failure.set(describe(error));

export function Toast() {
  const message = useCell(failure);
  useLayoutEffect(() => {
    const timer = setTimeout(() => failure.set(""), 10_000);
    return () => clearTimeout(timer);
  }, [message]);
  return message && html`
    <div class="toast" role="alert">
      <span class="grow">${message}</span>
      <button class="button quiet square" aria-label=${t("Close")} onClick=${() => failure.set("")}>
        <${Icon} name="close" />
      </button>
    </div>`;
}

/** A button that does one thing at a time, and says so if that fails. It keeps the focus meanwhile.
 * @param {{run: () => Promise<unknown>, look?: string, children: Children}} props */
export function Action({ run, look = "", children }) {
  const [busy, setBusy] = useState(false);
  const click = async () => {
    if (busy) return;
    setBusy(true);
    await run().catch(report);
    setBusy(false);
  };
  return html`<button type="button" class="button ${look}" aria-disabled=${busy} onClick=${click}>${children}</button>`;
}

/** @param {{text: string}} props */
export function Copy({ text }) {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  // A page that came over plain HTTP from another machine has no clipboard.
  return isSecureContext && html`<${Action} look="quiet small" run=${copy}>${copied ? t("Copied") : t("Copy")}<//>`;
}

/** @template T @param {{label: string, value: T, options: [T, string][], onChange: (value: T) => void}} props */
export const Choice = ({ label, value, options, onChange }) => html`
  <div class="choice" role="group" aria-label=${label}>
    ${options.map(([option, name]) => html`
      <button type="button" aria-pressed=${option === value} onClick=${() => onChange(option)}>${name}</button>`)}
  </div>`;

/** @param {{label: string, children: Children}} props */
export const Field = ({ label, children }) => html`<label class="field"><span>${label}</span>${children}</label>`;

/** Hands `run` the fields that are filled in, and shows its failure in place.
 * @param {{run: (fields: Record<string, string>) => unknown, submit: string, more?: Children, children: Children}} props */
export function Form({ run, submit, more, children }) {
  const [{ busy, error }, setState] = useState({ busy: false, error: "" });
  const onSubmit = async (/** @type {SubmitEvent & {currentTarget: HTMLFormElement}} */ event) => {
    event.preventDefault();
    if (busy) return;
    const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, `${value}`.trim()]);
    setState({ busy: true, error: "" });
    try {
      await run(Object.fromEntries(fields.filter(([, value]) => value)));
      setState({ busy: false, error: "" });
    } catch (error) {
      setState({ busy: false, error: describe(error) });
    }
  };
  return html`
    <form class="stack" onSubmit=${onSubmit}>
      ${children}
      ${error && html`<${Note} tone="bad">${error}<//>`}
      <div class="row"><button class="button primary" aria-disabled=${busy}>${submit}</button>${more}</div>
    </form>`;
}

/** @param {{title: string, onClose: () => void, children: Children}} props */
export function Dialog({ title, onClose, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return html`
    <dialog ref=${dialog} aria-label=${title} closedby="any" onClose=${onClose}>
      <h2>${title}</h2>
      ${children}
      <button class="button quiet square shut" aria-label=${t("Close")} onClick=${() => dialog.current?.close()}>
        <${Icon} name="close" />
      </button>
    </dialog>`;
}

/** How many rows of a list to read, and a button for more if that many came. @param {number} size @param {Phrase} label */
export function usePaging(size, label = "Show earlier") {
  const [limit, setLimit] = useState(size);
  const button = html`<button class="button more" onClick=${() => setLimit(limit * 2)}>${t(label)}</button>`;
  return { limit, more: (/** @type {unknown[]} */ rows) => rows.length >= limit && button };
}

/** Its content is drawn only while it is open. @param {{summary: Children, children: Children}} props */
export function Fold({ summary, children }) {
  const [open, setOpen] = useState(false);
  const onToggle = (/** @type {ToggleEvent} */ event) => setOpen(event.newState === "open");
  return html`
    <details class="fold" onToggle=${onToggle}>
      <summary>${summary}</summary>${open && html`<div class="fold-body">${children}</div>`}
    </details>`;
}
