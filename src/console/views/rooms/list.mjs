// The rooms, and which have news.
import { useState } from "preact/hooks";
import { stored, useCell } from "../../lib/cell.mjs";
import { html, reveal } from "../../lib/html.mjs";
import { go, to } from "../../lib/router.mjs";
import { useTeam } from "../../lib/team.mjs";
import { t } from "../../lib/words.mjs";
import { Dialog, Field, Form } from "../../parts/controls.mjs";
import { Icon } from "../../parts/icon.mjs";

/** By room, the last message that was shown. */
const seen = stored("seen", /** @type {[string, number][]} */ ([]));

/** @param {string} room @param {number} seq */
export const markSeen = (room, seq) => seen.set([...new Map(seen.value).set(room, seq)]);

/** @param {{current: string | null}} props */
export function RoomList({ current }) {
  const [adding, setAdding] = useState(false);
  const read = new Map(useCell(seen));
  const latest = new Map(useTeam().rooms.map((room) => [room.name, room.messages]));
  const names = [...new Set(["general", ...latest.keys(), current ?? "general"])];
  const add = (/** @type {Record<string, string>} */ { name }) => {
    go("rooms", name?.replace(/^#/, "") ?? "");
    setAdding(false);
  };
  return html`
    <nav class="room-list" aria-label=${t("Rooms")}>
      <h2>${t("Rooms")}</h2>
      ${names.map((name) => html`
        <a key=${name} href=${to("rooms", name)} aria-current=${name === current ? "page" : undefined}
          ref=${name === current ? reveal : undefined}>
          <span class="hash" aria-hidden="true">#</span><span class="grow clip">${name}</span>
          ${name !== current && (latest.get(name) ?? 0) > (read.get(name) ?? 0) && html`
            <i class="dot" role="img" aria-label=${t("Unread")} />`}
        </a>`)}
      <button onClick=${() => setAdding(true)}><${Icon} name="plus" />${t("New room")}</button>
    </nav>
    ${adding && html`
      <${Dialog} title=${t("New room")} onClose=${() => setAdding(false)}>
        <${Form} run=${add} submit=${t("Open")}>
          <${Field} label=${t("Name")}><input name="name" maxlength="100" required /><//>
          <p class="muted">${t("Each room has a history of its own. It is made by its first message.")}</p>
        <//>
      <//>`}`;
}
