// The source, and the way through it.
import { byId, choice, code, el, fill, keepingFocus, quiet } from "./dom.js";
import { count, counted, numberText, shapeText, spread } from "./numbers.js";

const KEYS = { n: "next", b: "back", N: "turn-next", B: "turn-back", ArrowRight: "next", ArrowLeft: "back", Home: "first", End: "last" };
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

export function sourceLines(run) {
  const lines = new Map();
  for (const listing of byId("source").querySelectorAll(".source")) {
    const file = run.files.find((one) => one.path === listing.dataset.path);
    if (file) for (const line of listing.children) lines.set(file.lines_before + Number(line.dataset.number), line);
  }
  return lines;
}

export function showPrints({ stdout, inside }) {
  const part = (title, text, note) => text && el("details", { open: true }, el("summary", {}, title, note && el("small", {}, note)), el("pre", { tabIndex: 0 }, text));
  fill(byId("prints"), part("Python printed", stdout, "It sees stand-ins for inputs that are not your own."), part("The kernels printed", inside?.printed));
}

export class ProgramPane {
  #marked = [];

  constructor(state, lines) {
    Object.assign(this, { state, lines });
    state.on("walk", () => this.#drawWalk());
    state.on("step", () => this.#drawStep());
    for (const button of byId("stepper").querySelectorAll("[data-step]")) button.onclick = () => this.#move(button.dataset.step);
    byId("slider").oninput = ({ target }) => state.goTo(target.valueAsNumber);
    document.addEventListener("keydown", (event) => {
      const isTyping = event.target.matches("input:not([type=range]), select, textarea");
      const isItsOwn = event.key.length > 1 && event.target.matches("input, pre");
      if (!KEYS[event.key] || isTyping || isItsOwn || event.ctrlKey || event.metaKey || event.altKey || !state.stop) return;
      event.preventDefault();
      this.#move(KEYS[event.key]);
    });
  }

  #target(name) {
    const { state } = this, last = state.walk.stops.length - 1;
    const step = { first: 0, last, back: state.step - 1, next: state.step + 1 }[name] ?? state.turn(name === "turn-next" ? 1 : -1);
    return step !== null && step >= 0 && step <= last && step !== state.step ? step : null;
  }

  #move(name) {
    const step = this.state.stop ? this.#target(name) : null;
    if (step !== null) this.state.goTo(step);
  }

  // Its next run, or with Shift its last one. At the end it starts again.
  #goToLine(line, { shiftKey }) {
    const { state } = this, isIt = (stop) => stop.line === line, { stops } = state.walk;
    state.goTo(state.find(shiftKey ? -1 : 1, isIt) ?? (shiftKey ? stops.findLastIndex(isIt) : stops.findIndex(isIt)));
  }

  #drawWalk() {
    const { state } = this, { walk, inside } = state, launch = state.launchOf(walk.program.launch), runs = new Map();
    const walks = inside.walks.toSorted((a, b) => a.program.launch - b.program.launch || a.program.number - b.program.number);
    const grid = launch.grid.slice(0, state.coordinates(walk.program).length);
    // At the same line and turn, if that program has them.
    const open = (at) => {
      const { line, turns } = state.stop ?? {}, { stops } = walks[at];
      const same = stops.findIndex((stop) => stop.line === line && String(stop.turns) === String(turns));
      state.goTo(same < 0 ? stops.findLastIndex((stop) => stop.line === line) : same, walks[at]);
    };
    keepingFocus(byId("programs"), () => fill(byId("programs"),
      choice("Program", walks.map((one) => sentence(state.programText(one.program)).replace(/^Program /, "")), walks.indexOf(walk), open),
      el("span", { className: "quiet" }, `of ${shapeText(grid)}`), this.#other(launch, grid)));
    byId("slider").max = walk.stops.length - 1;
    for (const stop of walk.stops) runs.set(stop.line, (runs.get(stop.line) ?? 0) + !stop.note.startsWith("The loop"));
    for (const old of byId("source").querySelectorAll(".runs")) old.remove();
    for (const [line, times] of runs) {
      const label = `Go to ${state.lineText(line)}, which runs ${times === 1 ? "once" : counted(times, "time")}`;
      const button = el("button", { type: "button", className: "runs", title: label, "aria-label": label }, times === 1 ? "•" : `${count(times)}×`);
      this.lines.get(line)?.prepend(button);
    }
    for (const [number, line] of this.lines) line.onclick = runs.has(number) ? (event) => getSelection().isCollapsed && this.#goToLine(number, event) : null;
    const passed = launch.arguments.map(({ name, text }) => [code(`${name}=${text}`), " "]);
    fill(byId("launch"), el("strong", {}, launch.kernel), launch.line ? `, launched${launch.is_trial ? " as a trial of the autotuner's" : ""} on ${state.lineText(launch.line)} with ` : " with ", passed);
  }

  // Any other program takes another run.
  #other(launch, grid) {
    const { inside, ask } = this.state, all = inside.launches.reduce((sum, { grid: [x, y, z] }) => sum + x * y * z, 0);
    if (inside.walks.length >= all) return null;
    const kept = `${count(inside.walks.length)} of ${counted(all, "program")} ${inside.walks.length > 1 ? "are" : "is"} kept.`;
    if (!ask) return el("details", { className: "menu" }, el("summary", {}, "Another"), el("div", {}, quiet(kept, " For another, run the command again with ", code("--program"), ".")));
    const field = (label, value) => el("label", { className: "field" }, el("span", {}, label), el("input", { value, required: true, size: 8 }));
    const fields = [field("Program", grid.map(() => 0).join(", ")), inside.launch_count > 1 && field(`Launch, from 1 to ${inside.launch_count}`, launch.number + 1)];
    const onsubmit = (event) => {
      event.preventDefault();
      ask({ program: event.target[0].value, launch: fields[1] ? event.target[1].value : "" });
    };
    return el("details", { className: "menu" }, el("summary", {}, "Another"), el("form", { className: "stack", onsubmit }, quiet(kept), fields, el("button", { className: "small" }, "Open it")));
  }

  #turnsText({ turns }) {
    const { state } = this;
    return turns.map(([loop, turn], depth) => {
      const end = state.walk.stops[state.find(1, (stop) => stop.turns.length <= depth)], total = end?.line === loop && end.note.match(/after ([\d,]+) turn/);
      return ` · turn ${count(turn + 1)}${total ? ` of ${total[1]}` : ""}${turns.length > 1 ? ` on ${state.lineText(loop)}` : ""}`;
    }).join("");
  }

  #drawStep() {
    const { state } = this, { stop, step, walk } = state, source = byId("source");
    for (const line of this.#marked) line.removeAttribute("aria-current");
    for (const old of source.querySelectorAll(".scalars")) old.remove();
    for (const button of byId("stepper").querySelectorAll("[data-step]")) button.setAttribute("aria-disabled", !stop || this.#target(button.dataset.step) === null);
    if (!stop) return void fill(byId("position"), "This program runs no line that does anything.");
    const position = `Step ${count(step + 1)} of ${count(walk.stops.length)} · ${state.lineText(stop.line)}${this.#turnsText(stop)}`;
    fill(byId("position"), position);
    Object.assign(byId("slider"), { value: step, ariaValueText: position });
    this.#marked = Array.from({ length: stop.last_line - stop.line + 1 }, (_, at) => this.lines.get(stop.line + at)).filter(Boolean);
    for (const line of this.#marked) line.setAttribute("aria-current", "step");
    for (const { tile, stop: where } of state.variables().values()) {
      if (tile.shape.length || tile.tensor !== null) continue;
      const text = `${tile.name} = ${numberText(spread(walk.numbers[tile.values])[0], tile.dtype)}`;
      this.lines.get(where.last_line)?.lastElementChild.append(el("span", { className: "scalars" }, text));
    }
    const line = this.#marked[0]?.getBoundingClientRect(), frame = source.getBoundingClientRect();
    if (line && (line.top < frame.top || line.bottom > frame.bottom)) source.scrollTop += line.top - frame.top - frame.height / 2;
  }
}
