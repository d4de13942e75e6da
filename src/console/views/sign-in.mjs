import { ApiError, request, send, token } from "../lib/api.mjs";
import { Cell, useCell } from "../lib/cell.mjs";
import { html } from "../lib/html.mjs";
import { t } from "../lib/words.mjs";
import { Field, Form } from "../parts/controls.mjs";
import { Logo } from "../parts/icon.mjs";
import { Note } from "../parts/layout.mjs";
import { Code } from "../parts/markdown.mjs";
import { LanguageChoice } from "./settings.mjs";

const linkFailed = new Cell(false);

/** Takes a link's code out of the address bar, and trades it for the token. */
export async function followLink() {
  const code = /^#code=(\w+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, "", "#/");
  await send("/sign-in", { code }).then(
    (answer) => token.set(answer.token),
    () => linkFailed.set(!token.value),
  );
}

/** @param {Record<string, string>} fields */
async function signIn(fields) {
  await request("/status", {}, fields.token).catch((error) => {
    throw error instanceof ApiError && error.status === 401 ? new Error(t("That is not the token.")) : error;
  });
  token.set(fields.token);
}

export function SignIn() {
  return html`
    <main class="sign-in">
      <div class="card stack">
        <${Logo} />
        <h1>${t("Sign in to clawcrew")}</h1>
        ${useCell(linkFailed) && html`<${Note}>${t("That link is used or too old.")}<//>`}
        <p class="muted">${t("Run this where the service runs, and open the link that it prints.")}</p>
        <${Code} label="sh" text="clawcrew console" />
        <${Form} run=${signIn} submit=${t("Sign in")}>
          <${Field} label=${t("Or paste the gateway token")}>
            <input name="token" type="password" autocomplete="current-password" required />
          <//>
        <//>
      </div>
      <${LanguageChoice} />
    </main>`;
}
