// Markdown as elements. Only the lexer is used, so no text ever reaches an HTML parser: markup in a text is shown as
// it was written, and an image is a link that a person has to follow.
import { Lexer } from "marked";
import { h } from "preact";
import { useMemo } from "preact/hooks";
import { html } from "../lib/html.mjs";
import { t } from "../lib/words.mjs";
import { Copy } from "./controls.mjs";

/** The lexer's time grows faster than its input. Past these, a text is shown as it is. */
const MAX_CHARS = 100_000;
const MAX_MARKS_IN_A_BLOCK = 1500;
const MAX_CELLS = 50_000;

/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };

/** @param {string} text */
const decode = (text) => text.replace(/&(amp|lt|gt|quot|apos|nbsp);/g, (_, name) => ENTITIES[name]);

/** @param {string} href @param {Children} label */
function link(href, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${label}</a>`;
}

/** @param {{text: string, label?: string}} props */
export const Code = ({ text, label }) => html`
  <div class="code ${label ? "" : "unlabelled"}">
    <header><span class="grow clip">${label}</span><${Copy} text=${text} /></header>
    <pre tabindex="0"><code>${text}</code></pre>
  </div>`;

/** @param {import("marked").Token[] | undefined} tokens @returns {Children} */
const draw = (tokens) => tokens?.map((token) => element(/** @type {import("marked").MarkedToken} */ (token)));

/** @param {import("marked").Tokens.TableCell[]} cells */
const row = (cells) =>
  h("tr", null, cells.map((cell) => h(cell.header ? "th" : "td", { style: { textAlign: cell.align } }, draw(cell.tokens))));

/** @param {import("marked").MarkedToken} token @returns {Children} */
function element(token) {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? draw(token.tokens) : decode(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return h("p", null, draw(token.tokens));
    case "heading":
      // The page's own headings rank above a message's.
      return h(`h${Math.min(token.depth + 2, 6)}`, null, draw(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, draw(token.tokens));
    case "br":
    case "hr":
      return h(token.type, null);
    case "codespan":
      return h("code", null, token.text);
    case "code":
      return h(Code, { text: token.text, label: token.lang });
    case "list":
      return token.ordered ? h("ol", { start: token.start || 0 }, draw(token.items)) : h("ul", null, draw(token.items));
    case "list_item":
      return h("li", null, draw(token.tokens));
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "link":
      return link(token.href, draw(token.tokens));
    case "image":
      return link(token.href, `[${t("Image")}: ${token.text || token.href}]`);
    case "table":
      return html`
        <div class="table"><table><thead>${row(token.header)}</thead><tbody>${token.rows.map(row)}</tbody></table></div>`;
    default:
      return h("span", { class: "block" in token && token.block ? "verbatim block" : "verbatim" }, token.raw);
  }
}

/** The most cells that a block's tables can have. Short rows are filled up, so a little text can make millions.
 * @param {string} block */
function cells(block) {
  const lines = block.split("\n");
  const rules = lines.filter((line) => line.includes("|") && /^[\s|:>-]+$/.test(line));
  return lines.length * Math.max(0, ...rules.map((rule) => rule.split("|").length));
}

/** @param {string} text */
function render(text) {
  const marks = (/** @type {string} */ block) => block.match(/[*_~[<>]/g)?.length ?? 0;
  const plain = h("p", { class: "verbatim" }, text);
  if (text.length > MAX_CHARS) return plain;
  const blocks = text.replace(/\r\n?/g, "\n").split(/\n *\n/);
  if (blocks.some((block) => marks(block) > MAX_MARKS_IN_A_BLOCK)) return plain;
  if (blocks.reduce((sum, block) => sum + cells(block), 0) > MAX_CELLS) return plain;
  try {
    return draw(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // Nesting without end overflows the stack.
    return plain;
  }
}

/** @param {{text: string}} props */
export const Markdown = ({ text }) => useMemo(() => h("div", { class: "prose" }, render(text)), [text]);
