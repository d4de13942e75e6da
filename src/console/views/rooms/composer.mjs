// Writing a message.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { path, send, upload } from "../../lib/api.mjs";
import { html, reveal } from "../../lib/html.mjs";
import { myName } from "../../lib/settings.mjs";
import { useTeam } from "../../lib/team.mjs";
import { t } from "../../lib/words.mjs";
import { Avatar } from "../../parts/agent.mjs";
import { report } from "../../parts/controls.mjs";
import { Icon } from "../../parts/icon.mjs";
import { complete } from "./completion.mjs";

/** What was typed and not sent, by room. @type {Map<string, string>} */
const unsent = new Map();
/** By room, the message that was last tried. It keeps its id until it is known to have arrived, so sending it again
 * after a lost answer does not make it two. @type {Map<string, {id: string, content: string}>} */
const tried = new Map();

/** `randomUUID` is missing from a page that came over plain HTTP from another machine. */
const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** @param {{room: string, onSend: () => void}} props */
export function Composer({ room, onSend }) {
  const { agents } = useTeam();
  const box = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const picker = useRef(/** @type {HTMLInputElement | null} */ (null));
  const [{ text, caret }, setTyped] = useState({ text: unsent.get(room) ?? "", caret: 0 });
  const [files, setFiles] = useState(/** @type {File[]} */ ([]));
  const [chosen, setChosen] = useState(0);
  const [busy, setBusy] = useState(false);
  const { start, offers } = complete(text.slice(0, caret), agents);

  /** @param {string} text @param {number} caret */
  const type = (text, caret) => {
    unsent.set(room, text);
    setTyped({ text, caret });
    setChosen(0);
  };
  /** @param {string} word */
  const accept = (word) => {
    if (!box.current) return;
    box.current.setRangeText(`${word} `, start, caret, "end");
    type(box.current.value, box.current.selectionStart);
  };
  const submit = async () => {
    if (busy || !(text.trim() || files.length)) return;
    setBusy(true);
    try {
      const message = { sender: myName.value, text, files: await Promise.all(files.map(upload)) };
      const [content, last] = [JSON.stringify(message), tried.get(room)];
      const id = last?.content === content ? last.id : newId();
      tried.set(room, { id, content });
      await send(path`/rooms/${room}/messages`, { id, ...message });
      tried.delete(room);
      // What was typed or attached meanwhile stays.
      const now = unsent.get(room) ?? "";
      type(now.startsWith(text) ? now.slice(text.length) : now, 0);
      setFiles((all) => all.filter((file) => !files.includes(file)));
      onSend();
    } catch (error) {
      report(error);
    }
    setBusy(false);
  };

  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    // An Enter that ends a composition picks a candidate. Safari says so only by this code.
    if (event.isComposing || event.keyCode === 229) return;
    const [offer, enter] = [offers[chosen], event.key === "Enter" && !event.shiftKey];
    if (offer && event.key === "ArrowDown") setChosen((chosen + 1) % offers.length);
    else if (offer && event.key === "ArrowUp") setChosen((chosen + offers.length - 1) % offers.length);
    else if (offer && event.key === "Escape") setTyped({ text, caret: 0 });
    else if (offer && (event.key === "Tab" || (enter && offer.word !== text))) accept(offer.word);
    else if (enter && !matchMedia("(pointer: coarse)").matches) submit();
    else return;
    event.preventDefault();
  };
  /** @param {Event} event @param {DataTransfer | null} carried */
  const take = (event, carried) => {
    if (!carried?.files.length) return;
    event.preventDefault();
    setFiles([...files, ...carried.files]);
  };
  const onPick = (/** @type {{currentTarget: HTMLInputElement}} */ { currentTarget }) => {
    setFiles([...files, ...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  };
  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "0";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  const label = t("Message #{room}", { room });
  return html`
    <div class="composer" onDragOver=${(/** @type {DragEvent} */ event) => event.preventDefault()}
      onDrop=${(/** @type {DragEvent} */ event) => take(event, event.dataTransfer)}>
      ${offers.length > 0 && html`
        <ul class="card offers" id="offers" role="listbox" aria-label=${t("Suggestions")}
          onMouseDown=${(/** @type {Event} */ event) => event.preventDefault()}>
          ${offers.map(({ word, about, agent }, index) => html`
            <li id="offer-${index}" class="row" role="option" aria-selected=${index === chosen}
              ref=${index === chosen ? reveal : undefined} onClick=${() => accept(word)}>
              ${agent && html`<${Avatar} id=${agent} small />`}<strong>${word}</strong><span class="muted clip">${about}</span>
            </li>`)}
        </ul>`}
      ${files.length > 0 && html`
        <div class="files">
          ${files.map((file) => html`
            <button class="button file" aria-label=${t("Remove {name}", { name: file.name })}
              onClick=${() => setFiles(files.filter((other) => other !== file))}>
              <${Icon} name="file" /><span class="clip">${file.name}</span><${Icon} name="close" />
            </button>`)}
        </div>`}
      <div class="row">
        <input ref=${picker} type="file" multiple hidden onChange=${onPick} />
        <button class="button quiet square" aria-label=${t("Attach files")} title=${t("Attach files")}
          onClick=${() => picker.current?.click()}>
          <${Icon} name="plus" />
        </button>
        <textarea ref=${box} data-entry rows="1" value=${text} aria-label=${label} placeholder=${label}
          aria-autocomplete="list" aria-controls="offers" aria-activedescendant=${offers.length ? `offer-${chosen}` : undefined}
          onInput=${(/** @type {{currentTarget: HTMLTextAreaElement}} */ { currentTarget: it }) => type(it.value, it.selectionStart)}
          onPaste=${(/** @type {ClipboardEvent} */ event) => take(event, event.clipboardData)}
          onBlur=${() => setTyped((typed) => ({ ...typed, caret: 0 }))} onKeyDown=${onKeyDown} />
        <button class="button primary square" aria-label=${t("Send")}
          aria-disabled=${busy || !(text.trim() || files.length)} onClick=${submit}>
          <${Icon} name="send" />
        </button>
      </div>
    </div>`;
}
