// Where the reader is: a tensor's element, a program, and a step of it.
import { storeOf, trace } from "./lineage.js";
import { spread } from "./numbers.js";
import { keptBox, offsetOf, placeIn } from "./places.js";

export class State extends EventTarget {
  walk = null;
  step = 0;
  element = null; // its tensor, index and writer; and where its program is kept, its store and what that rests on

  // `ask` runs the debugger again with other choices. A file has none.
  constructor(run, ask) {
    super();
    Object.assign(this, { run, inside: run.inside, ask });
  }

  on(name, listener) {
    this.addEventListener(name, listener);
  }

  get stop() {
    return this.walk?.stops[this.step];
  }

  // A line of the whole submission, as its file's path and its own number.
  placeOf(line) {
    const file = this.run.files.findLast((one) => one.lines_before < line);
    return { path: file.path, line: line - file.lines_before };
  }

  lineText(line) {
    const place = this.placeOf(line);
    return `line ${place.line}${place.path && ` of ${place.path}`}`;
  }

  launchOf(number) {
    return this.inside.launches.find((one) => one.number === number);
  }

  coordinates({ launch, number }) {
    const [x, y, z] = this.launchOf(launch)?.grid ?? [Infinity, 1, 1];
    return [number % x, Math.floor(number / x) % y, Math.floor(number / (x * y))].slice(0, z > 1 ? 3 : y > 1 ? 2 : 1);
  }

  programText(program) {
    const at = this.coordinates(program), kernel = this.launchOf(program.launch)?.kernel;
    const launch = this.inside.launch_count > 1 ? ` of launch ${program.launch + 1}${kernel ? `, ${kernel}` : ""}` : "";
    return `program ${at.length > 1 ? `(${at.join(", ")})` : at[0]}${launch}`;
  }

  walkOf({ launch, number }) {
    return this.inside.walks.find(({ program }) => program.launch === launch && program.number === number);
  }

  choose(tensor, index) {
    const place = placeIn(keptBox(tensor), index), writer = tensor.writers && this.inside.writers[spread(tensor.writers)[place]];
    const program = writer && writer.launch !== null ? { launch: writer.launch, number: spread(tensor.programs)[place] } : null;
    const walk = program && this.walkOf(program), store = walk && storeOf(walk, this.inside.tensors, tensor, offsetOf(tensor, index));
    this.element = { tensor, index, place, writer, program, walk, store, ...(store && trace(walk, store.transfer.origin, store.lanes)) };
    this.dispatchEvent(new Event("element"));
  }

  goTo(step, walk = this.walk) {
    const isAnother = walk !== this.walk;
    Object.assign(this, { walk, step: Math.max(0, Math.min(step, walk.stops.length - 1)) });
    if (isAnother) this.dispatchEvent(new Event("walk"));
    this.dispatchEvent(new Event("step"));
  }

  goToTheStore() {
    const { walk, store } = this.element;
    if (walk) this.goTo(store?.stop ?? walk.stops.length, walk);
  }

  // The nearest step in that direction at which `isWanted` holds.
  find(direction, isWanted) {
    const { stops } = this.walk;
    for (let at = this.step + direction; stops[at]; at += direction) if (isWanted(stops[at])) return at;
    return null;
  }

  // The same line in the neighbouring turn of the innermost loop, or else the nearest start or end of a turn.
  turn(direction) {
    const { line, turns } = this.stop, wanted = String(turns.map(([loop, turn], at) => [loop, turn + (at === turns.length - 1) * direction]));
    const isOfALoop = (stop) => stop.turns.at(-1)?.[0] === stop.line || stop.note.startsWith("The loop");
    const outside = this.find(direction, (stop) => stop.turns.length < turns.length) ?? direction * Infinity;
    const same = turns.length ? this.find(direction, (stop) => stop.line === line && String(stop.turns) === wanted) : null;
    return same !== null && (outside - same) * direction > 0 ? same : this.find(direction, isOfALoop);
  }

  // The newest value of each name, in the order of their first assignments.
  variables() {
    const found = new Map();
    for (const stop of this.walk.stops.slice(0, this.step + 1)) {
      for (const tile of stop.tiles) found.set(`${stop.function} ${tile.name}`, { tile, stop });
    }
    return found;
  }
}
