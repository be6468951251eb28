// What the current line loaded, stored and assigned, and every named value so far.
import { byId, code, el, fill, keepingFocus, quiet, withCode } from "./dom.js";
import { thumbnail } from "./drawing.js";
import { Grid } from "./grid.js";
import { lanesOf } from "./lineage.js";
import { count, counted, indexOf, numberText, shapeText, size } from "./numbers.js";
import { ABOVE, BELOW, MASKED, NAN, OUTSIDE } from "./paint.js";
import { elementText, isInBuffer, offsetText, region } from "./places.js";
import { litSheet, tileSheet } from "./sheets.js";

const VERBS = { load: ["Load from", "read"], store: ["Store to", "written"], atomic: ["Atomic on", "updated"] };
const SIDE_BY_SIDE = 380;
const typeText = ({ shape, dtype }) => `${shapeText(shape)} ${dtype}`.trim();

function summaryOf(sheet) {
  const { kinds, values, dtype, range: [low, high] } = sheet, text = (value) => numberText(value, dtype, 4);
  const number = (isIt) => kinds.reduce((sum, kind) => sum + Boolean(isIt(kind)), 0);
  if (kinds.length === 1) return sheet.text(0, 7);
  if (dtype === "bool") return `${count(values.reduce((sum, one) => sum + one, 0))} of ${count(values.length)} true`;
  const odd = [[NAN, "NaN"], [ABOVE, "+∞"], [BELOW, "−∞"]].map(([kind, name]) => [number((one) => (one & ~MASKED) === kind), name]);
  const others = [...odd, [number((one) => one & MASKED), "masked"]].filter(([many]) => many).map(([many, name]) => `${count(many)} ${name}`);
  return [low < high ? `${text(low)} to ${text(high)}` : low === high && `${others.length ? "" : "all "}${text(low)}`, ...others].filter(Boolean).join(", ");
}

export class ValuesPane {
  #pinned = new Set(); // of the keys of variables
  #rows = new WeakMap();

  constructor(state) {
    this.state = state;
    state.on("step", () => this.draw());
  }

  forget() {
    this.#rows = new WeakMap();
  }

  draw() {
    const { state } = this, { stop, walk, step } = state;
    if (!stop) return void ["tiles", "variables", "after"].forEach((id) => fill(byId(id)));
    const variables = state.variables(), loaded = (tile) => stop.transfers.find((one) => one.kind === "load" && one.values === tile.values);
    const pinned = [...this.#pinned].map((key) => variables.get(key)).filter((one) => one && one.stop !== stop);
    const isStuck = step === walk.stops.length - 1 && !walk.is_finished;
    this.width = byId("tiles").clientWidth;
    fill(byId("after"), `after ${state.lineText(stop.line)}`);
    keepingFocus(byId("tiles"), () => fill(byId("tiles"),
      stop.skipped > 0 && el("p", { className: "banner note" }, `Before this one, ${counted(stop.skipped, "step")} of this long program ${stop.skipped > 1 ? "were" : "was"} not kept. A smaller shape shows them all.`),
      stop.note && el("p", { className: "banner" }, withCode(stop.note)),
      isStuck && el("p", { className: "banner error" }, "The run ended here, before this program had finished."),
      stop.printed && el("pre", { className: "printed", tabIndex: 0, "aria-label": "What this line printed" }, stop.printed),
      stop.transfers.map((transfer) => this.#transfer(transfer, stop.tiles.find((tile) => loaded(tile) === transfer))),
      stop.tiles.filter((tile) => !loaded(tile)).map((tile) => this.#tile(tile)),
      pinned.map(({ tile, stop: where }) => this.#tile(tile, `pinned, from ${state.lineText(where.line)}`))));
    const isShared = new Set([...variables.values()].map((one) => one.stop.function)).size < 2;
    const rows = [...variables].map(([key, one]) => this.#row(key, one.tile, isShared ? "" : one.stop.function, one.stop === stop));
    keepingFocus(byId("variables"), () => fill(byId("variables"), rows.length > 0 && [
      el("h3", { className: "title" }, "Every value so far", el("small", {}, "Pin one to watch it as you step.")), el("div", { className: "variables" }, rows)]));
  }

  #row(key, tile, within, isNew) {
    if (!this.#rows.has(tile)) {
      const sheet = tileSheet(this.state.walk, tile), into = tile.tensor === null ? "" : `${this.state.inside.tensors[tile.tensor].name} + `;
      const onclick = () => (this.#pinned.delete(key) || this.#pinned.add(key), this.draw());
      const summary = into + summaryOf(sheet);
      this.#rows.set(tile, el("button", { type: "button", onclick, "data-key": key },
        el("i", { className: "unseen" }, "Pin "), el("strong", {}, tile.name, within && el("small", {}, within)), tile.shape.length ? thumbnail(sheet) : el("span"), el("span", {}, summary), el("small", {}, typeText(tile))));
    }
    const row = this.#rows.get(tile);
    row.setAttribute("aria-pressed", this.#pinned.has(key));
    row.classList.toggle("new", isNew);
    return row;
  }

  // The lanes on which the chosen element rests are outlined, and the cursor starts on the first.
  #withItsLanes(sheet, reached) {
    const { element, walk } = this.state;
    if (element?.walk !== walk || reached?.length !== sheet.kinds.length) return sheet;
    const lanes = reached.map((flag, lane) => flag && !(sheet.kinds[lane] & MASKED));
    if (!lanes.includes(1)) return sheet;
    return { ...sheet, start: lanes.indexOf(1), ...(lanes.includes(0) && { groups: lanes, groupsAre: `leads to ${elementText(element.tensor.name, element.index)}` }) };
  }

  #card(name, title, ...parts) {
    return el("section", { className: "value", "aria-label": name }, el("h3", { className: "title" }, title), parts);
  }

  #tile(tile, aside) {
    const { state } = this, sheet = this.#withItsLanes(tileSheet(state.walk, tile), state.element?.reached?.get(tile.origin));
    const about = el("small", {}, [typeText(tile), aside].filter(Boolean).join(", ")), tensor = state.inside.tensors[tile.tensor];
    const target = (place) => offsetText(tensor, Number(sheet.values[place]));
    if (!tile.shape.length) return this.#card(tile.name, [code(`${tile.name} = ${tensor ? `&${target(0)}` : sheet.text(0, 7)}`), about]);
    if (tensor) sheet.describe = (place) => `${elementText(tile.name, indexOf(place, tile.shape))} points at ${target(place)}`;
    return this.#card(tile.name, [code(tile.name), about], new Grid(sheet, { label: `Tile ${tile.name}`, width: this.width, height: 150 }).element);
  }

  #transfer(transfer, named) {
    const { state } = this, { walk, element } = state, tensor = state.inside.tensors[transfer.tensor], [verb, done] = VERBS[transfer.kind];
    const { offsets, masked } = lanesOf(walk, transfer), live = new Set(), strays = new Set(), ghosts = new Set();
    offsets.forEach((offset, lane) => (masked?.[lane] ? ghosts : isInBuffer(tensor, offset) ? live : strays).add(offset));
    const off = masked?.reduce((sum, one) => sum + one, 0) ?? 0, name = `${verb} ${tensor.name}`;
    const where = (some) => { const { text, isExact } = region(tensor, some); return [isExact ? "" : "part of ", code(text)]; };
    const within = [...ghosts].filter((offset) => isInBuffer(tensor, offset) && !live.has(offset));
    const words = el("p", {}, live.size ? [where(live), ` is ${done}. `] : `Nothing is ${done}. `,
      off ? `${count(off)} of ${counted(offsets.length, "lane")} ${off > 1 ? "are" : "is"} masked off` : "No lane is masked off",
      off && within.length && !live.size ? [", and they point at ", where(new Set(within))] : null, ".");
    const [low, high] = [...strays].reduce(([least, most], one) => [Math.min(least, one), Math.max(most, one)], [Infinity, -Infinity]);
    const fault = strays.size > 0 && el("p", { className: "banner error" }, el("strong", {}, "Out of bounds: "),
      `${counted(transfer.outside, "lane")} went to `, where(strays), `, at ${low === high ? `the offset ${count(low)}` : `the offsets ${count(low)} to ${count(high)}`}. `,
      `The buffer has ${count(tensor.bounds[0])} to ${count(tensor.bounds[1] - 1)}.`,
      !(state.stop === walk.stops.at(-1) && !walk.is_finished) && ` The debugger goes on as if ${transfer.kind !== "load" ? "they were masked off" : `they read ${transfer.dtype.includes("float") ? "NaN" : 0}`}.`);
    const isPair = transfer.values !== null && transfer.shape.length > 0, isBeside = isPair && this.width >= SIDE_BY_SIDE;
    const width = isBeside ? Math.floor(this.width / 2) - 6 : this.width, lit = litSheet(tensor, new Set([...live, ...strays]), ghosts, done);
    const readout = isPair ? el("p", { className: "readout" }) : undefined, shared = { width, height: 130, readout };
    const map = new Grid(lit, { ...shared, label: `${name}, on the tensor`, heading: isPair && el("h4", {}, "Tensor"), isCursorShy: true });
    const title = [el("span", {}, `${verb} `, code(tensor.name), named && named.name !== tensor.name && [" into ", code(named.name)]), el("small", {}, typeText(transfer))];
    const sheet = transfer.values !== null && tileSheet(walk, { ...transfer, name: "lane " });
    if (!isPair) return this.#card(name, title, fault, words, sheet && quiet("The value is ", code(sheet.text(0, 7)), "."), map.element);
    const origin = transfer.kind === "load" ? walk.origins.findIndex((one) => one.transfer && walk.stops[one.transfer[0]].transfers[one.transfer[1]] === transfer) : transfer.origin;
    const lanes = this.#withItsLanes(sheet, element?.reached?.get(origin)), { describe } = sheet;
    offsets.forEach((offset, lane) => strays.size && !masked?.[lane] && strays.has(offset) && (lanes.kinds[lane] = OUTSIDE));
    lanes.describe = (lane) => `${describe(lane)}, at ${offsetText(tensor, offsets[lane])}`;
    if (strays.size) lanes.start = lanes.kinds.indexOf(OUTSIDE);
    const onMove = (lane) => (map.moveTo(lit.placeOf(offsets[lane])), fill(readout, lanes.describe(lane)));
    const tile = new Grid(lanes, { ...shared, label: `${name}, as a tile`, heading: el("h4", {}, "Tile"), onMove });
    return this.#card(name, title, fault, words, el("div", { className: isBeside ? "twins" : "" }, tile.element, map.element), readout);
  }
}
