// The files that agents share.
import { path } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { size, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { Copy } from "../../parts/controls.mjs";
import { Ago, Empty, Page, Section, Table, loaded } from "../../parts/layout.mjs";
import { Code, Markdown } from "../../parts/markdown.mjs";
import { WorkflowPage } from "./runs.mjs";

/** @param {HubBoard} board */
const drawBoard = ({ id, files }) => html`
  <${Section} title=${id === "shared" ? t("Shared by the team") : id}>
    <${Table} head=${[t("File"), t("Agent"), `>${t("Size")}`, `>${t("Updated")}`]} rows=${files.toReversed().map((file) => [
      html`<a class="bare title" href=${to("hub", id, file.name)}>${file.name}</a>`,
      file.agent ? html`<${AgentLink} id=${file.agent} />` : "–",
      size(file.bytes),
      html`<${Ago} at=${file.modified} />`,
    ])} />
  <//>`;

export function Hub() {
  /** @type {Answered<HubBoard[]>} */
  const answer = useData("/hub", on("task", "message"));
  return html`
    <${WorkflowPage} current="hub">
      ${loaded(answer, (boards) => (boards.some((board) => board.files.length) ? boards.filter((board) => board.files.length).map(drawBoard) : html`
        <${Empty} icon="file" title=${t("The hub is empty")}>
          ${t("In a room, /save FILE PROMPT puts an agent's answer here for the others to use.")}
        <//>`))}
    <//>`;
}

/** @param {{board: string, name: string}} props */
export function HubFile({ board, name }) {
  /** @type {Answered<{text: string, versions: string[]}>} */
  const answer = useData(path`/hub/${board}/${name}`, on("task"));
  return loaded(answer, ({ text, versions }) => {
    const [head = "", front] = /^---\r?\n([\s\S]*?)\r?\n---\r?\n/.exec(text) ?? [];
    return html`
      <${Page} title=${name} back=${to("hub")} actions=${html`<${Copy} text=${text} />`}
        about=${html`<span class="id">hub/${board}</span>${versions.length > 0 && html`<span>${t("Earlier versions: {n}", { n: versions.length })}</span>`}`}>
        <div class="card padded"><${Markdown} text=${text.slice(head.length)} /></div>
        ${front && html`<${Code} label=${t("Front matter")} text=${front} />`}
      <//>`;
  });
}
