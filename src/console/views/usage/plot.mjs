// One bar a day, stacked by agent, under the daily budget.
import { useState } from "preact/hooks";
import { html } from "../../lib/html.mjs";
import { colourOf, nameOf, useTeam } from "../../lib/team.mjs";
import { shortDay, t } from "../../lib/words.mjs";

const DAY_MS = 86_400_000;
const LINES = [0, 0.25, 0.5, 0.75, 1];

/** @typedef {{label: Phrase, of: (spend: SpendView) => number, limit: (budget: BudgetView) => number | null, show: (value: number) => string}} Measure */

/** The top of an axis whose quarters are round numbers. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value / 4));
  return 4 * power * ([1, 2, 2.5, 5].find((step) => 4 * step * power >= value) ?? 10);
}

/** Days with no call are left out of the answer, and not of the plot. @param {UsageView} usage */
function everyDay({ from, to, days }) {
  const known = new Map(days.map((day) => [day.day, day]));
  return Array.from({ length: (Date.parse(to) - Date.parse(from)) / DAY_MS + 1 }, (_, index) => {
    const day = new Date(Date.parse(from) + index * DAY_MS).toISOString().slice(0, 10);
    return { day, agents: known.get(day)?.agents ?? [], usage: known.get(day)?.usage };
  });
}

/** @param {{usage: UsageView, measure: Measure}} props */
export function Plot({ usage, measure: { of, show, limit, label } }) {
  const { agents } = useTeam();
  const days = everyDay(usage);
  const [pointed, point] = useState(/** @type {number | null} */ (null));
  const index = Math.min(pointed ?? days.length, days.length - 1);
  const totals = days.map((day) => (day.usage ? of(day.usage) : 0));
  const [most, budget] = [Math.max(...totals), limit(usage.budgets.daily)];
  // A budget far above what is used would flatten every bar.
  const drawn = budget !== null && budget <= most * 5 ? budget : 0;
  const top = ceiling(Math.max(most, drawn) || 1);
  const height = (/** @type {number} */ value) => `${(100 * value) / top}%`;
  const onKeyDown = (/** @type {KeyboardEvent} */ { key }) => {
    if (key === "ArrowLeft") point(Math.max(0, index - 1));
    if (key === "ArrowRight") point(index + 1);
  };
  const share = (/** @type {string} */ id) => days[index].agents.find((it) => it.agentId === id)?.usage;
  return html`
    <div class="card padded stack">
      <div class="row wrap">
        <strong class="figure">${show(totals[index])}</strong><span class="grow muted">${shortDay(days[index].day)}</span>
        ${budget !== null && html`<span class="legend"><span>${drawn > 0 && html`<i class="budget-key" />`}${t("Daily budget")} ${show(budget)}</span></span>`}
      </div>
      <div class="plot" tabindex="0" role="slider" aria-label=${t(label)} aria-valuemin="0"
        aria-valuemax=${days.length - 1} aria-valuenow=${index}
        aria-valuetext=${`${shortDay(days[index].day)}: ${show(totals[index])}`} onKeyDown=${onKeyDown} onMouseLeave=${() => point(null)}>
        ${LINES.map((part) => html`<div class="gridline" style=${{ bottom: height(part * top) }}><span>${show(part * top)}</span></div>`)}
        ${days.map(({ day, agents: spends }, at) => html`
          <div class="bar ${at === index ? "pointed" : ""}" key=${day} onPointerEnter=${() => point(at)}>
            ${spends.map(({ agentId, usage }) => html`<i style=${{ height: height(of(usage)), "--tint": colourOf(agents, agentId) }} />`)}
            ${(days.length - 1 - at) % Math.ceil(days.length / 4) === 0 && html`<span>${shortDay(day)}</span>`}
          </div>`)}
        ${drawn > 0 && html`<div class="gridline budget" style=${{ bottom: height(drawn) }} />`}
      </div>
      <div class="legend">
        ${usage.agents.map(({ agentId }) => {
          const spend = share(agentId);
          return html`
            <span>
              <i class="swatch" style=${{ "--tint": colourOf(agents, agentId) }} />${nameOf(agents, agentId)} <b>${show(spend ? of(spend) : 0)}</b>
            </span>`;
        })}
      </div>
    </div>`;
}
