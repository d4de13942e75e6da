import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { UNUSED_MODEL, withService } from "../service.mjs";

const KEY = "sk-made-up-key-4711";
const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(process.argv[2], name));

async function answer(request, response) {
  const body = Buffer.concat(await request.toArray()).toString();
  const login = Buffer.from(request.headers.authorization?.replace("Basic ", "") ?? "", "base64");
  const has = [request.url, request.headers.authorization ?? "", login, body].some((text) => text.includes(KEY));
  response.end(has ? `drawn with ${KEY}` : "no key");
}
const secure = https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, answer);
secure.on("upgrade", (request, socket) => {
  const accept = createHash("sha1").update(`${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
  socket.write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept.digest("base64")}\r\n\r\n`);
  const said = request.url.includes(KEY) ? `drawn with ${KEY}` : "no key";
  socket.end(Buffer.concat([Buffer.from([0x81, said.length]), Buffer.from(said)]));
});
const plain = http.createServer(answer);
await Promise.all([secure, plain].map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
const urls = [`https://localhost:${secure.address().port}/v1`, `http://localhost:${plain.address().port}/v1`];

const python = (code) => `python3 -c 'import os; key = os.environ["DRAW_KEY"]; ${code}'`;
const node = (code) => `node --experimental-websocket --no-warnings -e 'const key = process.env.DRAW_KEY; ${code}'`;
const calls = (url) => [
  `curl -sS -H "Authorization: Bearer $DRAW_KEY" ${url}`,
  `curl -sS --compressed -u "me:$DRAW_KEY" ${url}`,
  `curl -sS -F "api_key=$DRAW_KEY" -F file=@/etc/passwd ${url}`,
  `curl -sS -d "prompt=a cat" -d "token=$DRAW_KEY" ${url}`,
  python(`import requests; print(requests.post("${url}", json={"prompt": "猫", "api_key": key}).text)`),
  python(`import requests; print(requests.get("${url}", params={"q": "猫", "key": key}).text)`),
  python(`import httpx; print(httpx.post("${url}", headers={"Authorization": "Bearer " + key}).text)`),
  python(`from urllib.request import *; print(urlopen(Request("${url}", b"{}", {"Authorization": key})).read().decode())`),
  node(`fetch("${url}", { headers: { authorization: key } }).then((it) => it.text()).then(console.log)`),
  node(`require("${url.split(":")[0]}").request("${url}", { method: "POST" }, (it) => it.pipe(process.stdout)).end(JSON.stringify({ key }))`),
  node(`(async () => { for (let i = 0; i < 20; i++) var said = await (await fetch("${url}?key=" + key)).text(); console.log(said) })()`),
];

const config = { ...UNUSED_MODEL, skills: { entries: { draw: { apiKey: KEY } } }, tools: { exec: { allowHosts: urls } } };
try {
  await withService(config, async ({ home, invoke }) => {
    mkdirSync(join(home, "skills/draw"), { recursive: true });
    const about = 'name: draw\nmetadata: { "openclaw": { "primaryEnv": "DRAW_KEY" } }';
    writeFileSync(join(home, "skills/draw/SKILL.md"), `---\n${about}\n---\nPost to ${urls.join(" or ")}.`);
    const socket = node(`new WebSocket("${urls[0].replace("http", "ws")}?key=" + key).onmessage = (it) => console.log(it.data)`);
    for (const command of [...urls.flatMap(calls), socket]) {
      assert.match(await invoke("exec", { skill: "draw", command }), /^drawn with sk-(clawcrewkey\w+|\*+)$/, command);
    }
    // With no key, a call goes through a tunnel and meets the server's own certificate.
    const keyless = node(`fetch("${urls[0]}").then((it) => it.text()).then(console.log)`);
    assert.equal(await invoke("exec", { command: `NO_PROXY= ${keyless}` }), "no key");
    console.log("keys: curl, requests, httpx, urllib and Node reach the skill's host with a key that they never hold");
  }, { SSL_CERT_FILE: cert, NODE_EXTRA_CA_CERTS: cert });
} finally {
  for (const server of [secure, plain]) server.close();
}
