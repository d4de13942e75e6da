import { html } from "../lib/html.mjs";

const circle = (/** @type {number} */ x, /** @type {number} */ y, /** @type {number} */ r) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  rooms: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-7l-5 4v-4a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
  tasks: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z",
  agents: `${circle(12, 5.5, 2.5)}${circle(5.5, 18, 2.5)}${circle(18.5, 18, 2.5)}M11 8l-4.2 7.7M13 8l4.2 7.7`,
  routing: "M3 12h6l5-6h7M9 12l5 6h7M18 3l3 3-3 3M18 15l3 3-3 3",
  workflows: "M4 4h7v6H4zM13 14h7v6h-7zM7.5 10v4a3 3 0 0 0 3 3H13",
  usage: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  settings: `M4 7h9M19 7h1M4 17h1M11 17h9${circle(16, 7, 2.5)}${circle(8, 17, 2.5)}`,
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  back: "M14 6l-6 6 6 6",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  alert: `${circle(12, 12, 9)}M12 7.5V13M12 16.5v.01`,
  clock: `${circle(12, 12, 9)}M12 7v5l3 2`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {{name: IconName}} props */
export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;

export const Logo = () => html`<img class="logo" alt="" src=${new URL("../icon.svg", import.meta.url).href} />`;
