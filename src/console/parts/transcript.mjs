// Every step of a session.
import { path } from "../lib/api.mjs";
import { useData } from "../lib/data.mjs";
import { html } from "../lib/html.mjs";
import { exactClock, moment, t } from "../lib/words.mjs";
import { Fold, usePaging } from "./controls.mjs";
import { Files } from "./files.mjs";
import { loaded } from "./layout.mjs";
import { Code, Markdown } from "./markdown.mjs";

const PAGE = 50;

/** @type {Record<EntryView["kind"], Phrase>} */
const KINDS = { input: "Input", reply: "Model", result: "Result", summary: "Summary", reset: "New session" };

/** JSON with its indentation, or any other text as it is. @param {string} text */
export function indented(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

/** @param {{name: string | null, text: string}} props */
const Folded = ({ name, text }) => html`
  <${Fold} summary=${html`<code>${name}</code><span class="muted clip grow">${text.slice(0, 200)}</span>`}>
    <${Code} text=${indented(text)} />
  <//>`;

/** @param {{entry: EntryView}} props */
const Entry = ({ entry }) => html`
  <li class="entry">
    <div class="entry-kind ${entry.isError ? "bad" : ""}" title=${entry.model}>
      <strong>${entry.isError ? t("Error") : t(KINDS[entry.kind])}</strong>
      <time title=${moment(entry.at)}>${exactClock(entry.at)}</time>
    </div>
    <div class="grow">
      ${entry.kind === "result" ? html`<${Folded} name=${entry.tool} text=${entry.text} />` : entry.text && html`<${Markdown} text=${entry.text} />`}
      ${entry.calls.map((call) => html`<${Folded} name=${call.name} text=${call.arguments} />`)}
      <${Files} files=${entry.files} />
    </div>
  </li>`;

/** @param {{session: string, live: boolean}} props */
export function Transcript({ session, live }) {
  const { limit, more } = usePaging(PAGE);
  const outdates = (/** @type {LiveEvent} */ event) => event.type === "session" && event.session.key === session;
  // The steps within a turn send no event.
  /** @type {Answered<EntryView[]>} */
  const answer = useData(path`/sessions/${session}/transcript?limit=${limit}`, outdates, live ? 1500 : 0);
  return loaded(answer, (entries) => html`
    ${more(entries)}
    ${entries.length ? html`<ol class="card list">${entries.map((entry) => html`<${Entry} key=${entry.seq} entry=${entry} />`)}</ol>`
      : html`<p class="muted">${t("Nothing has happened here yet.")}</p>`}`);
}
