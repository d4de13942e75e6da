import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { UNUSED_MODEL, withService } from "../service.mjs";

const CLEAN = `
import csv, mimetypes, sqlite3, ssl, subprocess, tempfile
with open("raw.csv", encoding="utf-8-sig", newline="") as raw:
    rows = [tuple(cell.strip() for cell in row) for row in csv.reader(raw)]
with open("clean.csv", "w", encoding="utf-8", newline="") as clean:
    csv.writer(clean).writerows(dict.fromkeys(row for row in rows if all(row)))
sqlite3.connect("notes.db").execute("create table notes (line)")
tempfile.TemporaryFile().write(b"x")
ssl.create_default_context()
subprocess.run(["true"], check=True)
print(mimetypes.guess_type("clean.csv")[0])
`;

const site = createServer((_, response) => response.end("pong"));
await once(site.listen(0, "127.0.0.1"), "listening");
const url = `http://localhost:${site.address().port}/`;

await withService(UNUSED_MODEL, async ({ invoke }) => {
  const exec = (command) => invoke("exec", { command });
  await invoke("write", { path: "raw.csv", content: '\ufeffcity,total\r\n"Lima, Peru", 7\r\n上海,12\r\nOslo,\r\n上海 ,12\r\n' });
  await invoke("write", { path: "clean.py", content: CLEAN });
  assert.equal(await exec("python3 clean.py"), "text/csv");
  assert.equal(await invoke("read", { path: "clean.csv" }), 'city,total\n"Lima, Peru",7\n上海,12\n');
  assert.equal(await exec("python3 -m venv --without-pip env && env/bin/python -c 'print(6 * 7)'"), "42");

  const script = `fs.writeFileSync(os.tmpdir() + "/x", "");
    const own = http.createServer((_, response) => response.end("pong")).listen(0, async () => {
      console.log(await (await fetch("http://localhost:" + own.address().port)).text());
      process.exit();
    })`;
  assert.equal(await exec(`node -e '${script}'`), "pong");
  await assert.rejects(exec(`node -e 'fetch("${url}")'`), /allowHosts/);
  assert.match(await exec("npm --version"), /^\d+\./);

  const git = "git init -q -b main repo && cd repo && cp ../clean.csv . && git add . && git commit -qm Clean";
  assert.equal(await exec(`${git} && git clone -q . ../copy && git -C ../copy log --format=%s`), "Clean");

  const outside = /EACCES|PermissionError/;
  await assert.rejects(exec(`python3 -c 'open("../../openclaw.json")'`), outside);
  await assert.rejects(exec(`node -e 'fs.readdirSync("../../store")'`), outside);
});

const sandbox = { mode: "all", workspaceAccess: "ro" };
await withService({ ...UNUSED_MODEL, agents: { defaults: { ...UNUSED_MODEL.agents.defaults, sandbox } } }, async ({ invoke }) => {
  await assert.rejects(invoke("exec", { command: "touch file" }), /Permission denied/);
  await assert.rejects(invoke("exec", { command: `node -e 'fetch("${url}")'` }), /EACCES/);
});
site.close();
console.log("Python, Node and git work in the sandbox, and it holds them.");
