// Where messages go, and the connections that they come through.
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { chatName, t } from "../../lib/words.mjs";
import { AgentName } from "../../parts/agent.mjs";
import { Fold } from "../../parts/controls.mjs";
import { Ago, Empty, Page, Tabs, loaded } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";
import { Accounts, Deliveries, Pairings } from "./channels.mjs";
import { Decision, Trial } from "./decision.mjs";

/** A refused message, a pairing code and a lost connection send no event. */
const REFRESH_MS = 4000;

/** @param {{message: RoutedMessage}} props */
const Routed = ({ message: { at, chat, chatName: name, sender, preview, agentId, admitted, why, explanation } }) => html`
  <${Fold} summary=${html`
    <span class="grow routed">
      <span class="clip title">${preview}</span>
      <span class="clip muted">${sender} · ${chatName({ ...chat, peer: name ?? chat.peer })} · <${Ago} at=${at} /></span>
    </span>
    ${admitted ? html`<${AgentName} id=${agentId} />` : html`<${State} state=${explanation.admission === "admitted" ? "ignored" : explanation.admission} />`}`}>
    <div class="stack">
      <p class="muted">${t("When it came: {why}. Below is how the config in use decides it.", { why })}</p>
      <${Decision} explanation=${explanation} />
    </div>
  <//>`;

function Recent() {
  /** @type {Answered<RoutedMessage[]>} */
  const answer = useData("/routing/recent", on("message"), REFRESH_MS);
  return loaded(answer, (messages) => (messages.length
    ? html`<div class="card list">${messages.map((it) => html`<${Routed} key=${it.at + chatName(it.chat)} message=${it} />`)}</div>`
    : html`
      <${Empty} icon="routing" title=${t("No messages yet")}>
        ${t("Each message shows here with the binding that took it, even one that was refused.")} <a href=${to("routing", "try")}>${t("Try a message")}</a>
      <//>`));
}

/** @param {{tab?: string}} props */
export function Routing({ tab = "recent" }) {
  /** @type {Answered<ChannelStatus>} */
  const channels = useData("/channels", undefined, REFRESH_MS);
  /** @type {Answered<PairingView[]>} */
  const pairings = useData("/pairing", undefined, REFRESH_MS);
  const unwell = channels.data?.accounts.filter(({ state }) => state === "stopped" || state === "degraded").length;
  /** @type {[string, Phrase, Children, number?][]} */
  const tabs = [
    ["recent", "Recent", html`<${Recent} />`],
    ["try", "Try", html`<${Trial} configured=${channels.data?.accounts.map((account) => account.channel) ?? []} />`],
    ["channels", "Channels", html`<${Accounts} answer=${channels} />`, unwell],
    ["pairing", "Pairing", html`<${Pairings} answer=${pairings} />`, pairings.data?.filter((it) => it.code).length],
    ["deliveries", "Deliveries", html`<${Deliveries} answer=${channels} />`, channels.data?.undelivered.length],
  ];
  const [current, , content] = tabs.find(([name]) => name === tab) ?? tabs[0];
  return html`
    <${Page} title=${t("Routing")}
      tabs=${html`<${Tabs} current=${to("routing", current)} tabs=${tabs.map(([name, label, , badge]) => [to("routing", name), t(label), badge])} />`}>
      ${content}
    <//>`;
}
