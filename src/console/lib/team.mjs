// What nearly every view shows some of, read once for all of them.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { on, useData } from "./data.mjs";

const COLOURS = 8;
/** A saved config sends no event, and a hidden tab hears none. */
const REFRESH_MS = 15_000;

/** @typedef {{status?: StatusView, agents: AgentView[], approvals: ApprovalView[], open: TaskView[], rooms: RoomView[]}} Team */

export const TeamContext = createContext(/** @type {Team} */ ({ agents: [], approvals: [], open: [], rooms: [] }));
export const useTeam = () => useContext(TeamContext);

/** @returns {Team} */
export function useTeamData() {
  return {
    status: useData("/status", on("task"), REFRESH_MS).data,
    agents: useData("/agents", on("task", "session", "message"), REFRESH_MS).data ?? [],
    approvals: useData("/approvals", on("approval"), REFRESH_MS).data ?? [],
    open: useData("/tasks?open=true&limit=200", on("task")).data ?? [],
    rooms: useData("/rooms", on("message")).data ?? [],
  };
}

/** An agent keeps one colour in every view. @param {AgentView[]} agents @param {string} id */
export function colourOf(agents, id) {
  const index = agents.findIndex((agent) => agent.id === id);
  return index < 0 ? "var(--faint)" : `var(--agent-${index % COLOURS})`;
}

/** @param {AgentView[]} agents @param {string} id */
export const nameOf = (agents, id) => agents.find((agent) => agent.id === id)?.name ?? id;

/** @param {{state: TaskState}} task */
export const isOpen = ({ state }) => ["queued", "running", "waiting"].includes(state);

/** @param {ChatView} chat @param {string} room */
export const isRoom = (chat, room) => chat.channel === "web" && chat.peer === room;
