// Values that outlive a view.
import { useLayoutEffect, useState } from "preact/hooks";

/** @template T */
export class Cell {
  /** @type {Set<(value: T) => void>} */
  #watchers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Calls `watcher` now and at each change, until the function that it gives is called.
   * @param {(value: T) => void} watcher */
  watch(watcher) {
    this.#watchers.add(watcher);
    watcher(this.value);
    return () => void this.#watchers.delete(watcher);
  }
}

/** @template T @param {Cell<T>} cell */
export function useCell(cell) {
  const [, redraw] = useState(cell.value);
  useLayoutEffect(() => cell.watch(redraw), [cell]);
  return cell.value;
}

/** A cell that this browser keeps, and that its tabs share. Where storage is refused, it lasts as long as the page.
 * @template T @param {string} name @param {T} usual @returns {Cell<T>} */
export function stored(name, usual) {
  const key = `clawcrew.${name}`;
  const read = () => {
    try {
      return JSON.parse(localStorage.getItem(key) ?? "null") ?? usual;
    } catch {
      return usual;
    }
  };
  const cell = new Cell(read());
  cell.watch((value) => {
    try {
      if (value === usual) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(value));
    } catch {}
  });
  addEventListener("storage", (event) => event.key === key && cell.set(read()));
  return cell;
}
