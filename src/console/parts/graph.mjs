// Boxes in rows, joined by arrows. The caller says which row a box belongs to; a row that is too wide wraps.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { html } from "../lib/html.mjs";

const [MIN_WIDTH, MAX_WIDTH, GAP_X, MARGIN] = [150, 260, 20, 28];

/** @typedef {{row: number, content: Children}} Node */
/** @typedef {{from: number, to: number, look?: string, label?: string}} Edge */
/** @typedef {{x: number, y: number, width: number, line: number}} Box */

/** @param {Node[]} nodes @param {number} room @param {number} step @returns {Box[]} */
function arrange(nodes, room, step) {
  const inner = room - 2 * MARGIN;
  const fit = Math.max(1, Math.floor((inner + GAP_X) / (MIN_WIDTH + GAP_X)));
  /** @type {Box[]} */
  const boxes = [];
  let line = 0;
  for (const row of [...new Set(nodes.map((node) => node.row))].sort((a, b) => a - b)) {
    const members = nodes.flatMap((node, index) => (node.row === row ? [index] : []));
    for (; members.length; line++) {
      const here = members.splice(0, fit);
      const width = Math.min(MAX_WIDTH, (inner + GAP_X) / here.length - GAP_X);
      const left = (room - here.length * (width + GAP_X) + GAP_X) / 2;
      for (const [column, index] of here.entries()) {
        boxes[index] = { x: left + column * (width + GAP_X), y: line * step, width, line };
      }
    }
  }
  return boxes;
}

/** A path through points that lie at right angles, with round corners. @param {number[][]} points */
function rounded(points) {
  const towards = (/** @type {number[]} */ from, /** @type {number[]} */ to) => from.map((at, axis) => at + 6 * Math.sign(to[axis] - at));
  const corners = points.slice(1, -1).map((at, index) => `L${towards(at, points[index])}Q${at} ${towards(at, points[index + 2])}`);
  return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
}

/** Straight down to the next line, in an arc below its own, and otherwise round the side of what lies between.
 * @param {Box} from @param {Box} to @param {number} height @param {Box[]} boxes @param {boolean} aside */
function curve(from, to, height, boxes, aside) {
  const [x1, x2, bottom] = [from.x + from.width / 2, to.x + to.width / 2, from.y + height];
  if (to.line === from.line + 1 && !aside) {
    const middle = (bottom + to.y) / 2;
    return `M${x1} ${bottom}C${x1} ${middle} ${x2} ${middle - 8} ${x2} ${to.y - 8}V${to.y - 2}`;
  }
  if (to.line === from.line) {
    const inset = Math.sign(x2 - x1) * 24;
    return `M${x1 + inset} ${bottom}C${x1 + inset} ${bottom + 36} ${x2 - inset} ${bottom + 40} ${x2 - inset} ${bottom + 2}`;
  }
  const side = to.line > from.line ? 1 : -1;
  const flank = (/** @type {Box} */ box) => box.x + (side > 0 ? box.width : 0);
  const passed = boxes.filter((box) => (box.line - from.line) * (box.line - to.line) <= 0);
  const out = side * (Math.max(...passed.map((box) => side * flank(box))) + MARGIN - 4 - 6 * (from.line % 3));
  // Where a neighbour is in the way, it goes through the gap between the lines.
  const isFree = (/** @type {Box} */ end) => !boxes.some((box) => box.line === end.line && side * (box.x - end.x) > 0);
  const [y1, y2] = [from.y + height / 2 + 8, to.y + height / 2 - 8];
  const [below, above, entry] = [bottom + 12, to.y - 18, x2 + side * 24];
  const start = isFree(from) ? [[flank(from), y1], [out, y1]] : [[x1, bottom], [x1, below], [out, below]];
  const end = isFree(to) ? [[out, y2], [flank(to) + 2 * side, y2]] : [[out, above], [entry, above], [entry, to.y - 2]];
  return rounded([...start, ...end]);
}

/** @param {{nodes: Node[], edges: Edge[], height: number, gap: number}} props */
export function Graph({ nodes, edges, height, gap }) {
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  const [room, setRoom] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setRoom(entry.contentRect.width));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  const boxes = room ? arrange(nodes, room, height + gap) : [];
  const drawn = room ? edges : [];
  const arcs = drawn.some((edge) => boxes[edge.from].line === boxes[edge.to].line);
  const total = Math.max(0, ...boxes.map((box) => box.y)) + height + (arcs ? 32 : 0);
  return html`
    <div class="card canvas">
      <div class="graph" ref=${frame} style=${{ height: `${total}px` }}>
        <svg aria-hidden="true">
          <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
            markerUnits="userSpaceOnUse" orient="auto">
            <path d="M0 0l8 4-8 4z" />
          </marker>
          ${drawn.map(({ from, to, look = "", label }) => html`
            <path class="edge ${look}" marker-end="url(#arrow)"
              d=${curve(boxes[from], boxes[to], height, boxes, look === "data")}>
              <title>${label}</title>
            </path>`)}
        </svg>
        ${boxes.map(({ x, y, width }, index) => html`
          <div class="node" style=${{ left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` }}>
            ${nodes[index].content}
          </div>`)}
      </div>
    </div>`;
}
