// What the team has used, against its budgets.
import { useState } from "preact/hooks";
import { path } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { useTeam } from "../../lib/team.mjs";
import { compact, cost, count, dollars, percent, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { Choice } from "../../parts/controls.mjs";
import { Empty, Note, Page, Section, Stats, Table, loaded } from "../../parts/layout.mjs";
import { RequestTable } from "../tasks/requests.mjs";
import { Plot } from "./plot.mjs";

/** @type {import("./plot.mjs").Measure[]} */
const MEASURES = [
  { label: "Tokens", of: (spend) => spend.tokens, limit: (budget) => budget.tokens, show: compact },
  { label: "Cost", of: (spend) => spend.pricedUsd, limit: (budget) => budget.usd, show: dollars },
  { label: "Model calls", of: (spend) => spend.calls, limit: (budget) => budget.modelCalls, show: compact },
];

/** @param {number} part @param {number} whole */
const ratio = (part, whole) => (whole ? percent(part / whole) : "–");

/** @param {{usage: UsageView}} props */
function Budgets({ usage }) {
  const today = usage.days.find((day) => day.day === usage.to)?.usage;
  const holders = [
    { who: t("The whole team"), budget: usage.budgets.daily, spend: today },
    ...useTeam().agents.map((agent) => ({ who: html`<${AgentLink} id=${agent.id} />`, budget: agent.budgets.daily, spend: agent.today })),
  ];
  const meters = holders.flatMap(({ who, budget, spend }) =>
    MEASURES.flatMap(({ label, of, limit, show }) => {
      const [used, most] = [spend ? of(spend) : 0, limit(budget)];
      if (most === null) return [];
      const part = most ? Math.min(1, used / most) : 1;
      return html`
        <div class="card padded stack">
          <div class="row">
            <span class="grow title">${who}</span><span class="muted">${t(label)} ${show(used)} / ${show(most)}</span>
          </div>
          <span class="meter ${part >= 1 ? "bad" : part >= 0.8 ? "wait" : "good"}">
            <i style=${{ width: `${100 * part}%` }} />
          </span>
        </div>`;
    }),
  );
  return html`
    <${Section} title=${t("Today's budgets")}>
      ${meters.length ? html`<div class="tiles">${meters}</div>` : html`<p class="vacant">${t("There is no daily budget. Set “budgets.daily” in the config to cap tokens, cost or calls.")}</p>`}
    <//>`;
}

/** @param {{usage: UsageView}} props */
function Figures({ usage }) {
  const [measure, setMeasure] = useState(MEASURES[0]);
  const { total } = usage;
  const picker = html`
    <${Choice} label=${t("By day")} value=${measure} onChange=${setMeasure}
      options=${MEASURES.map((it) => [it, t(it.label)])} />`;
  return html`
    <${Stats} stats=${[
      [t("Tokens"), compact(total.tokens), t("{input} in, {output} out", { input: compact(total.inputTokens), output: compact(total.outputTokens) })],
      [t("Cost"), cost(total), t("Model calls: {n}", { n: count(total.calls) })],
      [t("Coordination"), ratio(total.coordinationTokens, total.tokens), t("of all tokens")],
      [t("Cache hits"), ratio(total.cachedTokens, total.inputTokens), t("of input tokens")],
    ]} />
    ${total.unpricedCalls > 0 && html`
      <${Note} tone="plain">
        ${t("The cost leaves out calls to models with no price ({n}). Give each a “cost” in the config.", { n: count(total.unpricedCalls) })}
      <//>`}
    <${Section} title=${t("By day")} aside=${picker}><${Plot} usage=${usage} measure=${measure} /><//>
    <${Budgets} usage=${usage} />
    <${Section} title=${t("By agent")}>
      <${Table}
        head=${[t("Agent"), ...[t("Tokens"), t("Share"), t("Cost"), t("Model calls"), t("Coordination"), t("Cache hits")].map((label) => `>${label}`)]}
        rows=${usage.agents.toSorted((a, b) => b.usage.tokens - a.usage.tokens).map(({ agentId, usage: it }) => [
          html`<${AgentLink} id=${agentId} />`, compact(it.tokens), ratio(it.tokens, total.tokens), cost(it), count(it.calls),
          ratio(it.coordinationTokens, it.tokens), ratio(it.cachedTokens, it.inputTokens),
        ])} />
    <//>
    ${usage.requests.length > 0 && html`
      <${Section} title=${t("Latest requests")}><${RequestTable} requests=${usage.requests} /><//>`}`;
}

export function Usage() {
  const [days, setDays] = useState(30);
  /** @type {Answered<UsageView>} */
  const answer = useData(path`/usage?days=${days}&requests=10`, on("session"), 60_000);
  const range = html`
    <${Choice} label=${t("Period")} value=${days} onChange=${setDays}
      options=${[7, 30, 90].map((n) => [n, t("{n} days", { n })])} />`;
  return html`
    <${Page} title=${t("Usage")} actions=${range}>
      ${loaded(answer, (usage) => (usage.total.calls ? html`<${Figures} usage=${usage} />` : html`
        <${Empty} icon="usage" title=${t("No model calls in this period")}>
          ${t("Tokens and cost show here by day and agent. Rehearsals are free, and are not counted.")}
        <//>`))}
    <//>`;
}
