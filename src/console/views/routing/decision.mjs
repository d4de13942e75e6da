// A routing decision with its working, and a form to get one.
import { useState } from "preact/hooks";
import { send } from "../../lib/api.mjs";
import { html } from "../../lib/html.mjs";
import { t } from "../../lib/words.mjs";
import { AgentLink, AgentName } from "../../parts/agent.mjs";
import { Field, Form } from "../../parts/controls.mjs";
import { Empty, Facts, Note, Table } from "../../parts/layout.mjs";
import { Code } from "../../parts/markdown.mjs";
import { State } from "../../parts/state.mjs";

const CHANNELS = ["web", "feishu", "discord", "telegram", "slack", "weixin"];

/** The fields that the web lacks, and the only platforms that have them. @type {[name: string, label: Phrase, channels?: string[]][]} */
const PLACES = [
  ["accountId", "Account"],
  ["senderId", "Sender's id"],
  ["threadId", "Thread or topic", ["feishu", "telegram", "slack"]],
  ["peerName", "Channel's name", ["discord", "slack"]],
  ["guildId", "Server's id", ["discord"]],
  ["parentPeerId", "Parent channel's id", ["discord"]],
  ["roles", "Roles, with commas", ["discord"]],
  ["teamId", "Workspace's id", ["slack"]],
];

/** @param {{explanation: Explanation}} props */
export function Decision({ explanation: it }) {
  const rules = [
    ...it.routes.map((route) => ({ ...route, name: `“${route.keyword}”` })),
    ...it.bindings.map((binding) => ({ ...binding, name: `bindings[${binding.index}]` })),
  ];
  return html`
    <div class="stack">
      <${Facts} facts=${[
        [t("Agent"), html`<div class="row wrap"><strong><${AgentLink} id=${it.agentId} /></strong><${State} state=${it.admission} /></div>`],
        [t("Chosen by"), it.matchedBy],
        [t("Why"), it.reason],
        [t("Rights"), `${it.operator ? t("Operator") : t("Not an operator")} · ${it.reach === "guest" ? t("a folder of the chat's own") : t("the team's files")}`],
        [t("Session"), html`<span class="id">${it.sessionKey}</span>`],
      ]} />
      ${it.accountOff && html`<${Note}>${t("The account is off:")} ${it.accountOff}<//>`}
      ${rules.length > 0 && html`
        <${Table} head=${[t("Rule"), t("Why")]}
          rows=${rules.toSorted((a, b) => Number(b.won) - Number(a.won)).map((rule) => [
          html`
            <div class="row">
              <${State} state=${rule.won ? "won" : "lost"} /><code>${rule.name}</code><${AgentName} id=${rule.agentId} />
            </div>`,
          rule.reason,
        ])} />`}
      <${Code} label=${t("A binding for exactly this chat")} text=${JSON.stringify(it.bindingToPaste)} />
    </div>`;
}

/** @param {{configured: string[]}} props */
export function Trial({ configured }) {
  const [channel, setChannel] = useState("web");
  const [explanation, setExplanation] = useState(/** @type {Explanation | null} */ (null));
  const run = async (/** @type {Record<string, string>} */ { roles, mentioned, ...fields }) => {
    const trial = { ...fields, roles: roles?.split(/\s*[,，]\s*/), noMention: channel !== "web" && !mentioned };
    setExplanation(await send("/routing/try", trial));
  };
  return html`
    <div class="columns form-first">
      <div class="card padded">
        <${Form} run=${run} submit=${t("Explain")}>
          <${Field} label=${t("Channel")}>
            <select name="channel"
              onChange=${(/** @type {{currentTarget: HTMLSelectElement}} */ event) => setChannel(event.currentTarget.value)}>
              ${[...new Set([...CHANNELS, ...configured])].map((name) => html`<option>${name}</option>`)}
            </select>
          <//>
          ${channel !== "web" && html`
            <${Field} label=${t("Kind of chat")}>
              <select name="peerKind">
                <option value="group">${t("Group")}</option><option value="direct">${t("Direct")}</option>
              </select>
            <//>`}
          <${Field} label=${channel === "web" ? t("Room") : t("Chat's id")}><input name="peerId" data-entry /><//>
          <${Field} label=${t("Text")}><input name="text" /><//>
          ${PLACES.filter(([, , channels]) => channels?.includes(channel) ?? channel !== "web").map(([name, label]) => html`
            <${Field} key=${name} label=${t(label)}><input name=${name} /><//>`)}
          ${channel !== "web" && html`
            <label class="row"><input type="checkbox" name="mentioned" defaultChecked />${t("It mentions the bot")}</label>`}
        <//>
      </div>
      <div aria-live="polite">
        ${explanation ? html`<div class="card padded"><${Decision} explanation=${explanation} /></div>` : html`
          <${Empty} icon="routing" title=${t("Who would answer?")}>
            ${t("Describe a message to see where it would go. Nothing is sent.")}
          <//>`}
      </div>
    </div>`;
}
