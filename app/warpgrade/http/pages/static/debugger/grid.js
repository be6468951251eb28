// A sheet with a cursor, a zoom, a choice of slice and a legend. The mouse and the keyboard can do the same.
import { action, el, fill } from "./dom.js";
import { draw, marginsOf, NUMBER_HEIGHT, NUMBER_WIDTH, tableOf } from "./drawing.js";
import { count, indexOf, numberText, size } from "./numbers.js";
import { GHOST, KINDS, MASKED, swatch, VALUE } from "./paint.js";

const LARGEST_CELL = { width: 64, height: 24 };
const KEYS = "Arrow keys move, with Shift by 8. Page Up and Page Down change the slice, and + and - zoom.";
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function legendOf(sheet) {
  const counts = new Array(2 * MASKED).fill(0);
  for (let at = 0; at < sheet.kinds.length; at++) counts[sheet.kinds[at]]++;
  const masked = counts.slice(MASKED).reduce((sum, one) => sum + one), totals = KINDS.map((_, kind) => counts[kind] + counts[kind + MASKED]);
  totals[GHOST] += masked;
  const [low, high] = sheet.range ?? [], text = (value) => (sheet.isInBlocks ? `${value}% wrong` : numberText(value, sheet.dtype, 4));
  return [
    counts[VALUE] > 0 && el("span", {}, low === high ? `all ${text(low)}` : [text(low), swatch(VALUE, 44), text(high)]),
    KINDS.map(([name], kind) => name && totals[kind] ? el("span", {}, swatch(kind), `${sheet.isInBlocks ? "all" : count(totals[kind])} ${sheet.names?.[kind] ?? name}`) : null),
    sheet.groups && el("span", {}, el("i", { className: "outline" }), sheet.groupsAre),
  ];
}

export class Grid {
  #zoom = 0;
  #view = null;

  // `onMove` hears of every move of the cursor, and `onPick` of a click or Enter.
  // A shy cursor waits until it is wanted, since it would hide a thin stripe. Grids may share a `readout`.
  constructor(sheet, { label = sheet.name, width, height = 200, cursor = sheet.start ?? 0, heading, isCursorShy, readout, onMove, onPick } = {}) {
    Object.assign(this, { sheet, width, height, cursor, isCursorShy, onMove, onPick, table: tableOf(sheet) });
    this.canvas = el("canvas", { tabIndex: 0, role: "application", "aria-roledescription": "map", "aria-label": label, "aria-description": KEYS });
    this.canvas.onkeydown = (event) => this.#onKey(event);
    this.canvas.onclick = (event) => this.#pick(this.#placeAt(event));
    this.canvas.onmousemove = (event) => this.#read(this.#placeAt(event) ?? this.cursor);
    this.canvas.onmouseleave = () => this.#read(this.cursor);
    this.canvas.onfocus = () => (this.readout.setAttribute("aria-live", "polite"), this.moveTo(this.cursor));
    this.canvas.onblur = () => this.readout.removeAttribute("aria-live");
    this.readout = readout ?? el("span", { className: "readout" });
    this.slices = sheet.shape.slice(0, -2).map((length, axis) => this.#sliceField(label, length, axis));
    this.zooms = [["−", "Zoom out of", -1], ["+", "Zoom into", 1]].map(([sign, words, by]) =>
      action(sign, () => this.zoomBy(by), { "aria-label": `${words} ${label}`, title: `${words} it (${sign})` }));
    const slice = this.slices.length > 0 && el("span", { className: "slice" }, `${heading ? "" : sheet.name}[`, this.slices.map((field) => [field, ", "]), ":, :]");
    this.element = el("figure", { className: "grid" }, (heading || slice) && el("div", { className: "over" }, heading, slice), this.canvas,
      el("figcaption", {}, el("div", { className: "legend" }, legendOf(sheet)), el("span", { className: "zoom" }, this.zooms), !readout && this.readout));
    this.#draw();
  }

  get #perSlice() {
    return this.sheet.shape.length > 1 ? this.table.rows * this.table.columns : this.sheet.kinds.length;
  }

  #sliceField(label, length, axis) {
    const first = this.sheet.corner[axis], inner = size(this.sheet.shape.slice(axis + 1));
    const oninput = ({ target }) => {
      const wanted = clamp(Math.round(target.valueAsNumber) - first, 0, length - 1);
      if (target.value) this.moveTo(this.cursor + (wanted - indexOf(this.cursor, this.sheet.shape)[axis]) * inner, true);
    };
    return el("input", { type: "number", min: first, max: first + length - 1, oninput, "aria-label": `Slice of ${label} along axis ${axis}` });
  }

  moveTo(place, isAnnounced = false) {
    if (!(place >= 0 && place < this.sheet.kinds.length)) return;
    Object.assign(this, { cursor: place, isCursorShy: false });
    this.#draw();
    if (isAnnounced) this.onMove?.(place);
  }

  zoomBy(steps) {
    if (this.zooms[Number(steps > 0)].getAttribute("aria-disabled") === "true") return;
    this.#zoom += steps;
    this.#view = null;
    this.#draw();
  }

  #pick(place) {
    if (place === null) return;
    this.moveTo(place, true);
    this.onPick?.(place);
  }

  #placeAt({ offsetX, offsetY }) {
    const view = this.#view, across = (offsetX - view.x) / view.width, down = (offsetY - view.y) / view.height;
    const place = view.start + (view.top + Math.floor(down * view.rows)) * this.table.columns + view.left + Math.floor(across * view.columns);
    return across >= 0 && across < 1 && down >= 0 && down < 1 && place < this.sheet.kinds.length ? place : null;
  }

  #read(place) {
    fill(this.readout, this.sheet.describe(place));
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { rows, columns } = this.table, within = this.cursor % this.#perSlice, by = event.shiftKey ? 8 : 1;
    const row = Math.floor(within / columns), column = within % columns;
    const go = (toRow, toColumn) =>
      this.moveTo(this.cursor - within + Math.min(this.#perSlice - 1, clamp(toRow, 0, rows - 1) * columns + clamp(toColumn, 0, columns - 1)), true);
    const act = {
      ArrowLeft: () => go(row, column - by),
      ArrowRight: () => go(row, column + by),
      ArrowUp: () => go(row - by, column),
      ArrowDown: () => go(row + by, column),
      Home: () => go(event.shiftKey ? 0 : row, 0),
      End: () => go(event.shiftKey ? rows : row, columns),
      PageUp: () => this.moveTo(this.cursor - this.#perSlice, true),
      PageDown: () => this.moveTo(this.cursor + this.#perSlice, true),
      Enter: () => this.#pick(this.cursor),
      "+": () => this.zoomBy(1),
      "=": () => this.zoomBy(1),
      "-": () => this.zoomBy(-1),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  }

  // Each zoom shows a third as much, until a cell has room for its number.
  #draw() {
    const { table, sheet } = this, margins = marginsOf(sheet, table), within = this.cursor % this.#perSlice;
    const room = { width: Math.max(60, this.width - margins.left - 4), height: this.height };
    const fewest = { columns: Math.min(table.columns, Math.floor(room.width / NUMBER_WIDTH)), rows: Math.min(table.rows, Math.floor(room.height / NUMBER_HEIGHT)) };
    const shown = (axis) => Math.max(fewest[axis], Math.ceil(table[axis] / 3 ** this.#zoom)), rows = shown("rows"), columns = shown("columns");
    const follow = (first, at, length, all) => clamp(first === undefined ? at - (length >> 1) : clamp(first, at - length + 1, at), 0, all - length);
    const width = Math.min(room.width, columns * LARGEST_CELL.width);
    // A cell is no more than four times as high as it is wide, unless it would vanish.
    const height = Math.min(room.height, Math.ceil(rows * clamp((4 * width) / columns, 4, LARGEST_CELL.height)));
    this.#view = {
      table, rows, columns, width, height: Math.max(14, height), x: margins.left, y: margins.top, start: this.cursor - within,
      top: follow(this.#view?.top, Math.floor(within / table.columns), rows, table.rows),
      left: follow(this.#view?.left, within % table.columns, columns, table.columns),
    };
    draw(this.canvas, sheet, this.#view, this.isCursorShy ? null : this.cursor);
    const isClosest = rows === fewest.rows && columns === fewest.columns;
    [!this.#zoom, isClosest].forEach((isOff, at) => this.zooms[at].setAttribute("aria-disabled", isOff));
    this.zooms[0].parentElement.hidden = isClosest && !this.#zoom;
    indexOf(this.cursor, sheet.shape).forEach((at, axis) => this.slices[axis] && (this.slices[axis].value = at + sheet.corner[axis]));
    this.#read(this.cursor);
  }
}
