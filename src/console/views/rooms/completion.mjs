// What may follow an `@` or a `/`.
import { t } from "../../lib/words.mjs";

/** @type {[string, Phrase][]} */
const COMMANDS = [
  ["agent", "Choose who answers in this room"],
  ["agents", "List the team"],
  ["tasks", "Show the open tasks"],
  ["status", "Show what is going on"],
  ["usage", "Show tokens and cost"],
  ["stop", "Stop the work in this room"],
  ["new", "Start afresh, without the history"],
  ["approve", "Approve a step"],
  ["deny", "Deny a step"],
  ["steer", "Redirect a running task"],
  ["answer", "Answer a question"],
  ["model", "Choose the model"],
  ["think", "Set how hard the model thinks"],
  ["compact", "Summarise the conversation"],
  ["run", "Start a workflow"],
  ["save", "Put an answer on the hub"],
  ["hub", "Ask with the hub's files"],
  ["help", "List the commands"],
];

/** @typedef {{word: string, about: string, agent?: string}} Offer */

/** The offers for the word that `before` ends with, and where that word starts. Chinese keyboards type wide marks.
 * @param {string} before @param {AgentView[]} agents @returns {{start: number, offers: Offer[]}} */
export function complete(before, agents) {
  const command = /^(?:[@＠]\S+\s+)?[/／](\w*)$/.exec(before)?.[1];
  const name = /(?:^|\s)[@＠](\S*)$/.exec(before)?.[1];
  const typed = (command ?? name ?? "").toLowerCase();
  const fits = (/** @type {string} */ word) => word.toLowerCase().startsWith(typed);
  /** @type {Offer[]} */
  let offers = [];
  if (command !== undefined) {
    offers = COMMANDS.filter(([word]) => fits(word)).map(([word, about]) => ({ word: `/${word}`, about: t(about) }));
  } else if (name !== undefined) {
    const found = agents.filter((agent) => fits(agent.id) || fits(agent.name));
    offers = found.map(({ id, name, description }) => ({ word: `@${id}`, about: description ?? name, agent: id }));
  }
  return { start: before.length - typed.length - 1, offers };
}
