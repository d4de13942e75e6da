// The frame of a view, and what it shows in place of data.
import { useNow } from "../lib/data.mjs";
import { html, reveal } from "../lib/html.mjs";
import { ago, moment, t } from "../lib/words.mjs";
import { Icon } from "./icon.mjs";

/** @param {{title: Children, about?: Children, back?: string, actions?: Children, tabs?: Children, children: Children}} props */
export const Page = ({ title, about, back, actions, tabs, children }) => html`
  <div class="page">
    <header class="page-head">
      ${back && html`<a class="button quiet square" href=${back} aria-label=${t("Back")}><${Icon} name="back" /></a>`}
      <div class="grow"><h1>${title}</h1>${about && html`<div class="about">${about}</div>`}</div>
      ${actions && html`<div class="row">${actions}</div>`}
    </header>
    ${tabs}
    <div class="page-body">${children}</div>
  </div>`;

/** @param {{current: string, tabs: [href: string, label: string, badge?: number][]}} props */
export const Tabs = ({ current, tabs }) => html`
  <nav class="tabs">
    ${tabs.map(([href, label, badge]) => html`
      <a class="tab" href=${href} aria-current=${href === current ? "page" : undefined}
        ref=${href === current ? reveal : undefined}>
        ${label}${badge ? html`<span class="count wait">${badge}</span>` : null}
      </a>`)}
  </nav>`;

/** @param {{title: Children, aside?: Children, children: Children}} props */
export const Section = ({ title, aside, children }) => html`
  <section class="section"><header class="row wrap"><h2 class="grow">${title}</h2>${aside}</header>${children}</section>`;

/** @param {{icon: import("./icon.mjs").IconName, title: string, children: Children}} props */
export const Empty = ({ icon, title, children }) => html`
  <div class="empty"><${Icon} name=${icon} /><h2>${title}</h2><div>${children}</div></div>`;

/** @param {{tone?: Tone, children: Children}} props */
export const Note = ({ tone = "wait", children }) => html`
  <div class="note ${tone}" role=${tone === "bad" ? "alert" : "status"}>
    <${Icon} name="alert" /><div class="grow">${children}</div>
  </div>`;

/** Draws an answer once it is there. @template T @param {Answered<T>} answer @param {(data: T) => Children} draw */
export function loaded({ data, error, reload }, draw) {
  if (data !== undefined) return draw(data);
  if (!error) return html`<div class="loading" aria-busy="true">${t("Loading…")}</div>`;
  return html`
    <div class="failure">
      <${Note} tone="bad">${error.message}<//><button class="button" onClick=${reload}>${t("Try again")}</button>
    </div>`;
}

/** @param {{stats: [label: string, value: Children, detail?: Children][]}} props */
export const Stats = ({ stats }) => html`
  <dl class="stats">
    ${stats.map(([label, value, detail]) => html`
      <div><dt>${label}</dt><dd>${value}</dd>${detail && html`<dd class="detail">${detail}</dd>`}</div>`)}
  </dl>`;

/** Rows with no value are left out. @param {{facts: [label: string, value: Children][]}} props */
export const Facts = ({ facts }) => html`
  <dl class="facts">${facts.map(([label, value]) => (value ? html`<dt>${label}</dt><dd>${value}</dd>` : null))}</dl>`;

/** A heading that starts with `>` is for numbers. @param {{head: string[], rows: Children[][]}} props */
export function Table({ head, rows }) {
  const align = (/** @type {number} */ column) => (head[column].startsWith(">") ? "number" : undefined);
  const labels = head.map((label) => label.replace(/^>/, ""));
  const draw = (/** @type {Children} */ cell, /** @type {number} */ at) => html`
    <td class=${align(at)} data-label=${labels[at]}>${cell}</td>`;
  return html`
    <div class="card table records">
      <table>
        <thead><tr>${labels.map((label, at) => html`<th class=${align(at)}>${label}</th>`)}</tr></thead>
        <tbody>${rows.map((row) => html`<tr>${row.map(draw)}</tr>`)}</tbody>
      </table>
    </div>`;
}

/** @param {{at: string}} props */
export function Ago({ at }) {
  useNow(30_000);
  return html`<time datetime=${at} title=${moment(at)}>${ago(at)}</time>`;
}
