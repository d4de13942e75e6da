import { token } from "../lib/api.mjs";
import { Cell, useCell } from "../lib/cell.mjs";
import { html } from "../lib/html.mjs";
import { language, myName, theme } from "../lib/settings.mjs";
import { useTeam } from "../lib/team.mjs";
import { t } from "../lib/words.mjs";
import { Choice, Dialog, Field } from "../parts/controls.mjs";
import { Facts, Note } from "../parts/layout.mjs";

export const LanguageChoice = () => html`
  <${Choice} label=${t("Language")} value=${language.value} onChange=${(/** @type {string} */ tag) => language.set(tag)}
    options=${[["en", "English"], ["zh-CN", "简体中文"]]} />`;

/** Outside the views, because a new language draws them all anew. */
export const settingsOpen = new Cell(false);
token.watch(() => settingsOpen.set(false));

export function Settings() {
  const { status } = useTeam();
  const rename = (/** @type {{currentTarget: HTMLInputElement}} */ event) =>
    myName.set(event.currentTarget.value.trim() || "operator");
  return html`
    <${Dialog} title=${t("Settings")} onClose=${() => settingsOpen.set(false)}>
      <div class="stack">
        <div class="row wrap">
          <${Choice} label=${t("Theme")} value=${useCell(theme)} onChange=${(/** @type {string} */ name) => theme.set(name)}
            options=${[["system", t("System")], ["light", t("Light")], ["dark", t("Dark")]]} />
          <${LanguageChoice} />
        </div>
        <${Field} label=${t("Your name in rooms")}>
          <input defaultValue=${myName.value} maxlength="60" onInput=${rename} />
        <//>
        <${Facts} facts=${[
          [t("Go to a section"), html`<kbd>1</kbd> – <kbd>6</kbd>`],
          [t("Write or search"), html`<kbd>/</kbd>`],
          [t("Leave a field"), html`<kbd>Esc</kbd>`],
          [t("New line"), html`<kbd>Shift</kbd> <kbd>Enter</kbd>`],
          [t("Settings"), html`<kbd>?</kbd>`],
        ]} />
        ${status?.warnings.map((warning) => html`<${Note}>${warning}<//>`)}
        <div class="row">
          <span class="grow muted">clawcrew ${status?.version}</span>
          <button class="button" onClick=${() => token.set("")}>${t("Sign out")}</button>
        </div>
      </div>
    <//>`;
}
