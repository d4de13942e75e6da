// What surrounds every view: navigation, notices about the service, and keys.
import { useEffect, useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { useCell } from "../lib/cell.mjs";
import { html } from "../lib/html.mjs";
import { connect, offline } from "../lib/live.mjs";
import { go, place, to } from "../lib/router.mjs";
import { lastRoom } from "../lib/settings.mjs";
import { TeamContext, useTeam, useTeamData } from "../lib/team.mjs";
import { t } from "../lib/words.mjs";
import { Toast } from "../parts/controls.mjs";
import { Icon, Logo } from "../parts/icon.mjs";
import { Empty, Note } from "../parts/layout.mjs";
import { waitingFor } from "../parts/state.mjs";
import { Agent } from "./agents/agent.mjs";
import { Session } from "./agents/sessions.mjs";
import { Team } from "./agents/team.mjs";
import { RoomList } from "./rooms/list.mjs";
import { Room } from "./rooms/room.mjs";
import { Routing } from "./routing/routing.mjs";
import { Settings, settingsOpen } from "./settings.mjs";
import { Board } from "./tasks/board.mjs";
import { Request, Requests } from "./tasks/requests.mjs";
import { Task } from "./tasks/task.mjs";
import { Usage } from "./usage/usage.mjs";
import { Hub, HubFile } from "./workflows/hub.mjs";
import { Run } from "./workflows/run.mjs";
import { Runs } from "./workflows/runs.mjs";
import { Schedules } from "./workflows/schedules.mjs";

/** Each with the first parts of the addresses that belong to it. @type {[Phrase, string[]][]} */
const SECTIONS = [
  ["Rooms", ["rooms"]],
  ["Tasks", ["tasks", "requests"]],
  ["Agents", ["agents", "sessions"]],
  ["Routing", ["routing"]],
  ["Workflows", ["workflows", "runs", "schedules", "hub"]],
  ["Usage", ["usage"]],
];

/** @param {{parts: string[]}} props */
function View({ parts: [first, id, tab, more] }) {
  const [crash] = useErrorBoundary();
  if (crash) return html`<div class="failure"><${Note} tone="bad">${`${crash}`}<//></div>`;
  switch (first) {
    case "rooms":
      return html`<${Room} room=${id} />`;
    case "tasks":
      return id ? html`<${Task} id=${id} />` : html`<${Board} />`;
    case "requests":
      return id ? html`<${Request} id=${id} />` : html`<${Requests} />`;
    case "agents":
      return id ? html`<${Agent} id=${id} tab=${tab} more=${more} />` : html`<${Team} />`;
    case "sessions":
      return html`<${Session} session=${id} />`;
    case "routing":
      return html`<${Routing} tab=${id} />`;
    case "workflows":
      return html`<${Runs} />`;
    case "runs":
      return html`<${Run} id=${id} />`;
    case "schedules":
      return html`<${Schedules} />`;
    case "hub":
      return tab ? html`<${HubFile} board=${id} name=${tab} />` : html`<${Hub} />`;
    case "usage":
      return html`<${Usage} />`;
    default:
      return html`<${Empty} icon="alert" title=${t("There is no such page")}><a href=${to("rooms")}>${t("Rooms")}</a><//>`;
  }
}

function Notices() {
  const { status } = useTeam();
  return html`
    <div class="notices">
      ${useCell(offline) && html`<${Note}>${t("The service does not answer. Reconnecting…")}<//>`}
      ${status?.diskFull && html`<${Note} tone="bad">${t("The disk is nearly full, so new work is refused.")}<//>`}
      ${status?.configError && html`<${Note} tone="bad">${t("The saved config is not in use:")} ${status.configError}<//>`}
      ${status?.rehearsal && html`<${Note} tone="busy">${t("Rehearsal: a stand-in answers, and no model is called.")}<//>`}
      ${status?.outages.map((it) => html`<${Note} tone="bad">${waitingFor(it)} · ${it.error}<//>`)}
      ${status?.modelProblem && !status.rehearsal && html`<${Note} tone="bad">${status.modelProblem}<//>`}
    </div>`;
}

function useKeys() {
  useEffect(() => {
    const onKey = (/** @type {KeyboardEvent} */ event) => {
      const target = /** @type {HTMLElement} */ (event.target);
      if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return;
      if (target.closest("dialog")) return;
      if (target.matches("input, textarea, select")) return void (event.key === "Escape" && target.blur());
      const section = SECTIONS[Number(event.key) - 1];
      if (section) go(section[1][0]);
      else if (event.key === "/") /** @type {HTMLElement | null} */ (document.querySelector("[data-entry]"))?.focus();
      else if (event.key === "?") settingsOpen.set(true);
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}

export function Shell() {
  const team = useTeamData();
  const [first, id, ...rest] = useCell(place);
  const parts = !first || (first === "rooms" && !id) ? ["rooms", lastRoom.value] : [first, id, ...rest];
  const current = SECTIONS.find(([, owned]) => owned.includes(parts[0]));
  const [waiting, working] = [team.approvals.length, team.status?.openTasks ?? 0];
  useLayoutEffect(connect, []);
  useKeys();
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${current ? `${t(current[0])} · ` : ""}clawcrew`;
  }, [waiting, current]);
  return html`
    <${TeamContext.Provider} value=${team}>
      <div class="shell">
        <button class="button skip" onClick=${() => document.querySelector("main")?.focus()}>
          ${t("Skip to the content")}
        </button>
        <header class="brand">
          <${Logo} /><strong class="grow">clawcrew</strong>
          <button class="button quiet square" aria-label=${t("Settings")} title=${t("Settings")}
            onClick=${() => settingsOpen.set(true)}>
            <${Icon} name="settings" />
          </button>
        </header>
        <nav class="sections" aria-label=${t("Sections")}>
          ${SECTIONS.map((section) => html`
            <a href=${to(section[1][0])} aria-current=${section === current ? "page" : undefined}>
              <${Icon} name=${section[1][0]} /><span class="grow">${t(section[0])}</span>
              ${section[0] === "Tasks" && waiting + working > 0 && html`
                <span class="count ${waiting ? "wait" : "busy"}" title=${waiting ? t("Approvals") : t("Open tasks")}>
                  ${waiting || working}
                </span>`}
            </a>`)}
        </nav>
        <div class="side"><${RoomList} current=${parts[0] === "rooms" ? parts[1] : null} /></div>
        <main tabindex="-1"><${Notices} /><${View} key=${`${parts[0]}/${parts[1]}`} parts=${parts} /></main>
      </div>
      ${useCell(settingsOpen) && html`<${Settings} />`}
      <${Toast} />
    <//>`;
}
