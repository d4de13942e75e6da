import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { UNUSED_MODEL, withService } from "../service.mjs";

const skills = fileURLToPath(new URL("../../../examples/studio/skills", import.meta.url));

await withService({ ...UNUSED_MODEL, skills: { load: { extraDirs: [skills] } } }, async ({ api, invoke }) => {
  const exec = (command) => invoke("exec", { command });
  const draw = `python3 ${skills}/image-poster/poster.py 海报.png --size 600x800 --margin 50 --background black`;
  assert.match(await exec(`${draw} --headline 一个长到必须缩小才放得下的标题 --line 全场八折`), /600x800/);
  const box = await exec(`python3 -c 'from PIL import Image; print(*Image.open("海报.png").getbbox())'`);
  const [left, top, right, bottom] = box.split(" ").map(Number);
  assert.ok(left >= 48 && top >= 48 && right <= 552 && bottom <= 752 && right - left > 450, box);
  const { result } = await api("/tools/invoke", { tool: "read", args: { path: "海报.png" } });
  assert.ok(result.content.some((part) => part.type === "image"), JSON.stringify(result));
  await assert.rejects(exec(`${draw} --headline \u{10fffd}`), /no font here can draw \u{10fffd}/u);
});
console.log("The studio's skill draws a poster in the sandbox, inside its margins.");
