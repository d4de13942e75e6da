// Where the person is. It follows the `#`, so every view has an address and the service needs one page.
import { Cell } from "./cell.mjs";

function read() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export const place = new Cell(read());
addEventListener("hashchange", () => place.set(read()));

/** @param {string[]} parts */
export const to = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** @param {string[]} parts */
export const go = (...parts) => location.assign(to(...parts));
