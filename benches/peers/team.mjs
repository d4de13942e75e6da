// The team and the work, which are the same for every contestant.

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export const COORDINATOR = "main";
export const SPECIALISTS = ["researcher", "writer", "reviewer"];
export const AGENTS = [COORDINATOR, ...SPECIALISTS];
/** Of the model server and of each gateway. */
export const KEY = "benchmark-key-0123456789abcdef";

export const question = (turn) => `Question ${turn}: what is 2 and 2?`;
export const request = (tasks) => `Have ${tasks} of your team add two and two.`;
export const TASK = "Add 2 and 2, and report the sum.";
export const result = (task) => `Sum ${task} is 4.`;
export const ANSWER = "It is 4.";

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** Four one-line files. Gives the folder. */
export function writeWorkspace(folder, agent) {
  for (const file of ["AGENTS", "SOUL", "TOOLS", "MEMORY"]) {
    write(join(folder, `${file}.md`), `This is the ${file} file of the ${agent} agent.\n`);
  }
  return folder;
}
