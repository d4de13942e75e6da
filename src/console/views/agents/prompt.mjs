// What an agent's model is sent, and which tools are in it.
import { useState } from "preact/hooks";
import { path } from "../../lib/api.mjs";
import { useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { useTeam } from "../../lib/team.mjs";
import { compact, count, t } from "../../lib/words.mjs";
import { Choice, Fold } from "../../parts/controls.mjs";
import { Section, Table, loaded } from "../../parts/layout.mjs";
import { Code } from "../../parts/markdown.mjs";
import { indented } from "../../parts/transcript.mjs";

/** @type {[PromptPart["kind"], Phrase, string][]} */
const KINDS = [
  ["system", "Instructions", "var(--agent-1)"],
  ["tool", "Tools", "var(--agent-2)"],
  ["message", "History", "var(--agent-3)"],
  ["tail", "Open tasks", "var(--agent-0)"],
];

/** The prompt, and the control that picks what it is for. @param {string} agent @param {string} [session] */
function usePrompt(agent, session) {
  const [task, setTask] = useState(useTeam().status?.coordinator !== agent);
  /** @type {Answered<PromptView>} */
  const answer = useData(session ? path`/agents/${agent}/prompt?session=${session}` : path`/agents/${agent}/prompt?task=${`${task}`}`);
  const picker = session
    ? html`<a class="id" href=${to("sessions", session)}>${session}</a>`
    : html`
      <${Choice} label=${t("Prompt")} value=${task} onChange=${setTask}
        options=${[[false, t("In a room")], [true, t("On a task")]]} />`;
  return { answer, picker };
}

/** @param {PromptPart[]} parts */
const sum = (parts) => parts.reduce((total, part) => total + part.tokens, 0);

/** @param {{prompt: PromptView}} props */
function Parts({ prompt: { parts, tokens, maxTokens, model } }) {
  const groups = KINDS.map(([kind, title, tint]) => ({ title, tint, parts: parts.filter((part) => part.kind === kind) }))
    .filter((group) => group.parts.length);
  const largest = Math.max(...parts.map((part) => part.tokens));
  return html`
    <div class="card padded stack">
      <div class="row wrap">
        <strong class="figure">${t("About {n} tokens", { n: count(tokens) })}</strong>
        <span class="muted">
          ${maxTokens && t("of {n} that a call to {model} may have", { n: compact(maxTokens), model: model ?? "" })}
        </span>
      </div>
      <div class="split">
        ${groups.map(({ parts, tint }) => html`<i style=${{ flexGrow: `${sum(parts)}`, "--tint": tint }} />`)}
      </div>
      <div class="legend">
        ${groups.map(({ title, parts, tint }) => html`<span><i class="swatch" style=${{ "--tint": tint }} />${t(title)} ${count(sum(parts))}</span>`)}
      </div>
    </div>
    ${groups.map(({ title, parts, tint }) => html`
      <${Section} title=${t(title)}>
        <div class="card list">
          ${parts.map((part) => html`
            <${Fold} summary=${html`
              <code>${part.name}</code><span class="grow clip muted">${part.kind !== "tool" && part.text.replace(/^# \S+\n/, "").slice(0, 200)}</span>
              <span class="meter"><i style=${{ width: `${(100 * part.tokens) / largest}%`, "--tint": tint }} /></span>
              <span class="tally">${count(part.tokens)}</span>`}>
              <${Code} text=${part.kind === "tool" ? indented(part.text) : part.text} />
            <//>`)}
        </div>
      <//>`)}`;
}

/** @param {{agent: string, session?: string}} props */
export function Prompt({ agent, session }) {
  const { answer, picker } = usePrompt(agent, session);
  return html`
    <div class="row wrap">
      ${picker}<span class="muted">${session ? t("As its next call would be sent.") : t("How a new session starts. Open a session to see it with its history.")}</span>
    </div>
    ${loaded(answer, (prompt) => html`<${Parts} prompt=${prompt} />`)}`;
}

/** @param {{agent: string}} props */
export function Tools({ agent }) {
  const { answer, picker } = usePrompt(agent);
  return html`
    <div class="row">${picker}</div>
    ${loaded(answer, ({ parts, withheld }) => html`
      <${Table} head=${[t("Tool"), t("What the model is told"), `>${t("Tokens")}`]}
        rows=${parts.filter((part) => part.kind === "tool").map(({ name, text, tokens }) => [
          html`<code>${name}</code>`, html`<span class="verbatim">${JSON.parse(text).description}</span>`, count(tokens),
        ])} />
      ${withheld.length > 0 && html`
        <${Section} title=${t("Not offered")}>
          <${Table} head=${[t("Tool"), t("Why")]}
            rows=${withheld.map(({ name, why }) => [html`<code>${name}</code>`, why])} />
        <//>`}`)}`;
}
