import { render } from "preact";
import { token } from "./lib/api.mjs";
import { useCell } from "./lib/cell.mjs";
import { html } from "./lib/html.mjs";
import { language } from "./lib/settings.mjs";
import { Shell } from "./views/shell.mjs";
import { SignIn, followLink } from "./views/sign-in.mjs";

function Console() {
  // Phrases are looked up while drawing, so a new language draws everything anew.
  const key = useCell(language);
  return useCell(token) ? html`<${Shell} key=${key} />` : html`<${SignIn} key=${key} />`;
}

addEventListener("hashchange", followLink);
await followLink();
render(html`<${Console} />`, document.body);
