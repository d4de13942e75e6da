// One word and one colour for each state, whatever has it.
import { html } from "../lib/html.mjs";
import { t } from "../lib/words.mjs";

/** @type {Record<string, [Phrase, Tone]>} */
const STATES = {
  queued: ["Queued", "plain"],
  running: ["Running", "busy"],
  waiting: ["Waiting", "wait"],
  completed: ["Completed", "good"],
  needs_input: ["Needs input", "wait"],
  out_of_scope: ["Out of scope", "wait"],
  failed: ["Failed", "bad"],
  timed_out: ["Timed out", "bad"],
  cancelled: ["Cancelled", "plain"],
  answered: ["Answered", "good"],
  stopped: ["Stopped", "plain"],
  stopping: ["Stopping", "wait"],
  idle: ["Idle", "plain"],
  working: ["Working", "busy"],
  unable: ["Cannot answer", "bad"],
  checked: ["Check passed", "good"],
  approved: ["Approved", "good"],
  rejected: ["Rejected", "bad"],
  retry: ["Model call failed", "bad"],
  restart: ["Resumed after a restart", "wait"],
  steered: ["Read a message", "busy"],
  retrying: ["Retrying", "wait"],
  skipped: ["Skipped", "plain"],
  unreached: ["Not reached", "plain"],
  admitted: ["Admitted", "good"],
  unaddressed: ["Not addressed", "plain"],
  needs_pairing: ["Needs pairing", "wait"],
  refused: ["Refused", "bad"],
  ignored: ["Not answered", "wait"],
  won: ["Won", "good"],
  lost: ["Lost", "plain"],
  connecting: ["Connecting", "busy"],
  ready: ["Connected", "good"],
  degraded: ["Reconnecting", "wait"],
  halted: ["Stopped", "bad"],
  off: ["Off", "plain"],
  held: ["Held", "wait"],
  uncertain: ["Uncertain", "wait"],
};

/** @param {string} state @returns {Tone} */
export const toneOf = (state) => STATES[state]?.[1] ?? "plain";

/** @param {string} state */
export const wordFor = (state) => (state in STATES ? t(STATES[state][0]) : state);

/** @type {Record<OutageCause, Phrase>} */
const OUTAGES = {
  unavailable: "Waiting for {provider}, which is unavailable",
  rate_limited: "Waiting for {provider}, which is limiting calls",
  failing: "Waiting for {provider}, which is failing",
  key_refused: "Waiting for {provider}, which refuses the key",
  no_credit: "Waiting for {provider}, which has no credit left",
};

/** @param {{provider: string | null, cause: OutageCause | null, text?: string, kind?: string, tasks?: string[]} | null} on */
export function waitingFor(on) {
  if (on?.kind === "tasks" && on.tasks) return t("Waits for {tasks}", { tasks: on.tasks.join(", ") });
  if (on?.kind === "person") return t("Waiting for a person");
  return on?.cause && on.provider ? t(OUTAGES[on.cause], { provider: on.provider }) : on?.text;
}

/** @param {{state: string}} props */
export const State = ({ state }) => html`<span class="state ${toneOf(state)}">${wordFor(state)}</span>`;
