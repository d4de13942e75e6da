// Uploads and artifacts. They need the token, so they are fetched and handed over as blobs.
import { useEffect, useState } from "preact/hooks";
import { fileUrl } from "../lib/api.mjs";
import { html } from "../lib/html.mjs";
import { size } from "../lib/words.mjs";
import { Action } from "./controls.mjs";
import { Icon } from "./icon.mjs";

const MAX_PREVIEW_BYTES = 5e6;

/** @param {FileView} file */
async function download(file) {
  const href = await fileUrl(file);
  Object.assign(document.createElement("a"), { href, download: file.name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** SVG is left out, since it can hold scripts. @param {{file: FileView}} props */
function Preview({ file }) {
  const [src, setSrc] = useState("");
  useEffect(() => {
    const kind = /\.(png|jpe?g|gif|webp)$/i.exec(file.name)?.[1].toLowerCase().replace("jpg", "jpeg");
    if (!kind || file.bytes > MAX_PREVIEW_BYTES) return;
    const url = fileUrl(file, `image/${kind}`).catch(() => "");
    url.then(setSrc);
    return () => void url.then(URL.revokeObjectURL);
  }, [file.sha256]);
  return src && html`<img class="preview" src=${src} alt=${file.name} onError=${() => setSrc("")} />`;
}

/** @param {{files: FileView[]}} props */
export const Files = ({ files }) => files.length > 0 && html`
  <div class="files">
    ${files.map((file) => html`
      <div key=${file.sha256 + file.name}>
        <${Preview} file=${file} />
        <${Action} look="file" run=${() => download(file)}>
          <${Icon} name="file" /><span class="clip">${file.name}</span><span class="muted">${size(file.bytes)}</span>
        <//>
      </div>`)}
  </div>`;
