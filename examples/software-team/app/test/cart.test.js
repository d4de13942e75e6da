import assert from "node:assert/strict";
import { test } from "node:test";
import { total } from "../src/index.js";

test("the total counts each item as often as it was taken", () => {
  assert.equal(total([{ cents: 250, count: 2 }]), 500);
  assert.equal(total([]), 0);
});
