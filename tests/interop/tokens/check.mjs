// The token rows of the side-by-side benchmark, for clawcrew alone.

import assert from "node:assert/strict";
import * as clawcrew from "../../../benches/peers/contestants/clawcrew.mjs";
import { withEntrant } from "../../../benches/peers/entrant.mjs";
import { JOBS, runJob } from "../../../benches/peers/jobs.mjs";
import { cost, TOKEN_TARGETS, tokenCounter, tokenizer } from "../../../benches/peers/tokens.mjs";

const encode = tokenizer(process.argv[2]);
const count = tokenCounter(encode);
const rows = {};
for (const [at, setUp] of ["default", "trimmed"].entries()) {
  await withEntrant(clawcrew, { trimmed: at === 1 }, async (entrant) => {
    await entrant.start();
    for (const tasks of [1, 3]) {
      const [name, target] = [`${setUp}, tasks: ${tasks}`, TOKEN_TARGETS[tasks][at]];
      const { requests, calls, tokens } = await cost(entrant, tasks, count);
      assert.equal(calls, tasks + 2, `${name}: model calls`);
      rows[name] = { calls, tokens, target };
      if (tokens <= target) continue;
      console.error(name, "is over its target. Tokens of each tool, for the coordinator and for a specialist:");
      for (const { tools } of requests.slice(0, 2)) {
        console.error(tools.map((tool) => `${tool.function.name} ${count(tool)}`).join(", "));
      }
      process.exitCode = 1;
    }
  });
}
for (const [name, { sizes, target }] of Object.entries(JOBS)) {
  const { overhead, calls, why } = await runJob(clawcrew, name, sizes, {}, encode);
  assert.equal(why, undefined, name);
  rows[name] = { calls, tokens: overhead, target };
  if (overhead > target) process.exitCode = 1;
}
console.table(rows);
