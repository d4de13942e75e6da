// Chat accounts, the people who ask to be let in, and the messages that have not simply arrived.
import { path, send } from "../../lib/api.mjs";
import { html } from "../../lib/html.mjs";
import { t } from "../../lib/words.mjs";
import { Action } from "../../parts/controls.mjs";
import { Ago, Empty, Facts, Note, Table, loaded } from "../../parts/layout.mjs";
import { State } from "../../parts/state.mjs";

/** @param {{answer: Answered<ChannelStatus>}} props */
export const Accounts = ({ answer }) => loaded(answer, ({ accounts }) => (accounts.length ? html`
  <div class="tiles">
    ${accounts.map(({ channel, accountId, state, bot, problem, advice, lastHeartbeat, lastMessage }) => html`
      <article class="card padded stack" key=${`${channel}/${accountId}`}>
        <header class="row">
          <span class="grow clip"><strong>${channel}</strong> <span class="muted">${accountId}</span></span>
          <${State} state=${state === "stopped" ? "halted" : state} />
        </header>
        ${[problem, ...advice].map((text) => text && html`<${Note}>${text}<//>`)}
        <${Facts} facts=${[
          [t("Bot"), bot],
          [t("Last heartbeat"), lastHeartbeat && html`<${Ago} at=${lastHeartbeat} />`],
          [t("Last message"), lastMessage && html`<${Ago} at=${lastMessage} />`],
        ]} />
        ${state !== "off" && html`
          <div>
            <${Action} run=${() => send(path`/channels/${channel}/${accountId}/restart`).then(answer.reload)}>
              ${t("Reconnect")}
            <//>
          </div>`}
      </article>`)}
  </div>` : html`
  <${Empty} icon="routing" title=${t("No chat platform is set up")}>
    ${t("Add Feishu, Discord, Telegram, Slack or WeChat under “channels” in the config. It connects when you save.")}
  <//>`));

/** @param {{answer: Answered<PairingView[]>}} props */
export const Pairings = ({ answer }) => loaded(answer, (people) => (people.length ? html`
  <${Table} head=${[t("Person"), t("Code"), t("Asked"), ">"]}
    rows=${people.map(({ channel, accountId, senderId, senderName, code, askedAt }) => [
    html`<span class="title">${senderName}</span><div class="muted">${channel} · ${accountId} · ${senderId}</div>`,
    code ? html`<code>${code}</code>` : html`<${State} state="approved" />`,
    html`<${Ago} at=${askedAt} />`,
    code ? html`
      <${Action} look="primary" run=${() => send("/pairing/approve", { channel, code }).then(answer.reload)}>
        ${t("Approve")}
      <//>`
      : html`<${Action} run=${() => send("/pairing/revoke", { channel, senderId }).then(answer.reload)}>${t("Revoke")}<//>`,
  ])} />` : html`
  <${Empty} icon="agents" title=${t("Nobody is waiting")}>
    ${t("A stranger who writes to a bot gets a code. Approve it here to let them in.")}
  <//>`));

/** @param {{answer: Answered<ChannelStatus>}} props */
export const Deliveries = ({ answer }) => loaded(answer, ({ undelivered }) => (undelivered.length ? html`
  <${Table} head=${[t("Message"), t("State"), t("Why")]} rows=${undelivered.map(({ chat, state, why, at, preview }) => [
    html`<span class="title">${preview}</span><div class="muted">${chat} · <${Ago} at=${at} /></div>`,
    html`<${State} state=${state} />`,
    why,
  ])} />` : html`
  <${Empty} icon="check" title=${t("Everything has been delivered")}>
    ${t("A reply that a platform holds back or refuses shows here, with the reason.")}
  <//>`));
