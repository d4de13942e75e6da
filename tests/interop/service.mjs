// Runs the binary on a scratch home, for checks that need no model.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `found` gives something. An exception counts as nothing. */
export async function until(what, found) {
  let problem;
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    try {
      const result = await found();
      if (result) return result;
    } catch (error) {
      problem = error;
    }
  }
  throw new Error(`waited in vain for ${what}`, { cause: problem });
}

export async function withService(config, check, variables = {}) {
  const home = mkdtempSync(join(tmpdir(), "clawcrew-interop-"));
  const token = crypto.randomUUID();
  writeFileSync(join(home, "openclaw.json"), JSON.stringify({ ...config, gateway: { port: 0, auth: { token } } }));
  const env = { HOME: home, PATH: process.env.PATH, ...variables };
  const args = ["--config", join(home, "openclaw.json"), "serve"];
  const service = spawn(process.env.CLAWCREW_BIN, args, { env, stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(service, "exit");
  try {
    const { address } = await until("the service", () => JSON.parse(readFileSync(join(home, "store/service.json"))));
    const api = async (path, body) => {
      const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
      return (await fetch(`http://${address}${path}`, { ...request, headers: { authorization: `Bearer ${token}` } })).json();
    };
    const invoke = async (tool, args) => {
      const outcome = await api("/tools/invoke", { tool, args });
      assert.ok(outcome.ok, `${tool}: ${outcome.error?.message}`);
      return outcome.result.content[0].text;
    };
    await check({ home, api, invoke });
  } finally {
    service.kill();
    await exited;
    rmSync(home, { recursive: true });
  }
}

/** `serve` wants a model. These checks never call it. */
export const UNUSED_MODEL = {
  models: { providers: { none: { api: "openai-completions", baseUrl: "http://model.invalid/v1", apiKey: "unused-key" } } },
  agents: { defaults: { model: "none/none" } },
};
