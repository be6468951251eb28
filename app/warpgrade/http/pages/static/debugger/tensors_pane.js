// The map of a tensor, and the story of one of its elements.
import { action, byId, choice, code, el, fill, keepingFocus, quiet } from "./dom.js";
import { thumbnail } from "./drawing.js";
import { Grid } from "./grid.js";
import { count, counted, numberText, percent, shapeText, size, spread } from "./numbers.js";
import { WRONG } from "./paint.js";
import { elementText, indexIn, keptBox, rangesText, region } from "./places.js";
import { litSheet, overviewSheet, tensorSheet } from "./sheets.js";

const VIEWS = { states: "Right or wrong", values: "Your values", expected: "Expected values" };
const LANDMARK = { input: "Input", output: "Output", scratch: "Scratch" };

export function outcomeOf({ name, shape, wrong, unwritten }) {
  const all = size(shape), part = (number, words) => number > 0 && `${count(number)} (${percent(number, all)}) ${number > 1 ? "are" : "is"} ${words}`;
  const parts = [part(wrong, "wrong"), part(unwritten, "never written")].filter(Boolean);
  return parts.length ? `Of the ${counted(all, "element")} of ${name}, ${parts.join(" and ")}.` : `Every element of ${name} is right.`;
}

export class TensorsPane {
  #view = "states";

  constructor(state) {
    this.state = state;
    state.on("element", () => this.#drawElement());
  }

  // Runs again for an element that is not kept or, in a file, says how to.
  #again(label, tensor, index) {
    const element = elementText(tensor.name, index), { ask } = this.state;
    if (tensor.role !== "output") return null;
    return ask ? action(label, () => ask({ element })) : quiet("To keep it, run the command again with ", code(`--element '${element}'`), ".");
  }

  show(tensor = this.state.element.tensor, index = this.state.element.index) {
    const { state } = this, { tensors } = state.inside, box = keptBox(tensor), part = byId("tensor");
    const tabs = tensors.map((one) => {
      const isTwice = tensors.some((other) => other !== one && other.name === one.name), name = one.name + (isTwice && one.role === "input" ? " before" : "");
      return action(name, () => this.show(one, one.corner), { "aria-pressed": one === tensor, "aria-label": `${LANDMARK[one.role]} ${name}` });
    });
    keepingFocus(byId("tensor-tabs"), () => fill(byId("tensor-tabs"), tabs));
    if (!size(box.shape)) return void fill(part, quiet("This tensor has no elements."));
    state.choose(tensor, index);
    const views = Object.keys(VIEWS).filter((view) => tensor[view]), view = views.includes(this.#view) ? this.#view : "values";
    const grid = new Grid({ ...tensorSheet(tensor, view), marks: view === "states" && { [WRONG]: "✗" } }, {
      label: `Map of ${tensor.name}`, width: part.clientWidth, height: 190, cursor: state.element.place,
      heading: views.length > 1 && choice("What the map shows", views.map((one) => VIEWS[one]), views.indexOf(view), (at) => ((this.#view = views[at]), this.show())),
      onMove: (place) => state.choose(tensor, indexIn(box, place)),
      onPick: () => state.goToTheStore(),
    });
    keepingFocus(part, () => fill(part,
      el("p", { className: "quiet about" }, `${LANDMARK[tensor.role]}, ${shapeText(tensor.shape) || "one"} ${tensor.dtype}, strides ${tensor.strides.join(", ") || "none"}`),
      grid.element, size(box.shape) < size(tensor.shape) && this.#rest(tensor, box)));
  }

  #rest(tensor, box) {
    const kept = rangesText(tensor.name, box.corner.map((start, axis) => [[start, start + box.shape[axis]]]));
    const note = el("p", { className: "banner note" }, "This tensor is large, so only ", code(kept), " is kept.");
    if (!tensor.overview) return note;
    const sheet = overviewSheet(tensor), offer = el("div");
    const onMove = (place) => fill(offer, this.#again(`Look at ${elementText(tensor.name, sheet.firstOf(place))}`, tensor, sheet.firstOf(place)));
    return [note, el("h3", {}, `All of it, in blocks of ${shapeText(sheet.scale)}`), new Grid(sheet, { width: byId("tensor").clientWidth, height: 96, onMove }).element, offer];
  }

  #drawElement() {
    const { tensor, index, place, writer } = this.state.element, at = (numbers) => spread(numbers)[place];
    const state = tensor.states && at(tensor.states), isUnwritten = tensor.states ? state === 2 : tensor.writers && !writer;
    const figure = (name, value) => el("div", {}, el("dt", {}, name), el("dd", {}, code(value)));
    const chip = tensor.states && el("span", { className: `chip ${["good", "bad", "warn"][state]}` }, ["Right", "Wrong", "Never written"][state]);
    keepingFocus(byId("element"), () => fill(byId("element"),
      el("h3", { className: "title" }, code(elementText(tensor.name, index)), chip),
      el("dl", { className: "beside" },
        figure(tensor.role === "output" ? "Yours" : "Value", isUnwritten ? "—" : numberText(at(tensor.values), tensor.dtype)),
        tensor.expected && figure("Expected", numberText(at(tensor.expected), tensor.dtype))),
      tensor.writers && this.#writer(), this.#sources()));
  }

  #writer() {
    const { state } = this, { tensor, index, writer, program, walk } = state.element, on = writer?.line ? ` on ${state.lineText(writer.line)}` : "";
    if (!writer) return el("p", {}, state.inside.ran_to_the_end ? "No program writes it." : "No program had written it when the run ended.");
    if (!program) return el("p", {}, "Written by torch's ", code(writer.torch), `${on}. No kernel writes it after that.`);
    const other = { launch: program.launch + 1, program: state.coordinates(program).join(",") };
    const words = `${state.programText(program)}${on}`, link = action(words, () => state.goToTheStore(), { className: "link", "aria-label": `Go to the store, in ${words}` });
    const open = !walk && (this.#again("Open that program", tensor, index) ?? (state.ask && action("Open that program", () => state.ask(other))));
    return [el("p", {}, "Written by ", walk ? link : el("strong", {}, words), "."), open];
  }

  #sources() {
    const { inside, element, ask } = this.state, { tensor, index, read, isWhole, store, walk } = element;
    const isChosen = inside.element && inside.tensors[inside.element[0]] === tensor && String(inside.element[1]) === String(index);
    const isWrong = tensor.states && spread(tensor.states)[element.place] > 0;
    const needed = new Map(isChosen && isWrong ? inside.needed.map((one) => [one.tensor, one]) : []);
    // Only where this program alone made it, straight from the inputs, must the two agree.
    const isDirect = store && isWhole && store.transfer.kind === "store" && [...read.keys()].every((at) => inside.tensors[at].role === "input");
    const need = (some) => some.length > 0 && el("p", { className: isDirect ? "needed" : "" }, "The right value rests on ",
      some.map(({ tensor, ranges }, at) => [at ? ", " : "", code(rangesText(inside.tensors[tensor].name, ranges))]), ".");
    if (!store) return [walk && quiet("The store that wrote it is among the steps that were not kept."), need([...needed.values()])];
    const sources = [...read].sort(([a], [b]) => a - b).map(([at, offsets]) => {
      const source = inside.tensors[at], { text, isExact } = region(source, offsets), wanted = needed.get(at);
      const differs = isDirect && wanted && (wanted.count !== offsets.size || rangesText(source.name, wanted.ranges) !== text);
      const sheet = litSheet(source, offsets, [], "used");
      const map = () => new Grid(sheet, { label: `What it used of ${source.name}`, width: byId("element").clientWidth, height: 110, isCursorShy: true });
      return el("li", {}, el("details", { ontoggle: ({ target }) => target.open && !target.children[1] && target.append(map().element) },
        el("summary", {}, thumbnail(sheet, 48, 20), isExact ? "" : "part of ", code(text), el("small", {}, count(offsets.size)))), differs && need([wanted]));
    });
    const others = [...needed.values()].filter((one) => !isDirect || !read.has(one.tensor));
    return [
      el("h3", {}, store.transfer.kind === "atomic" ? "This program's share came from" : "It came from"),
      sources.length ? el("ul", { className: "sources", "aria-label": "Where it came from" }, sources) : isWhole && el("p", {}, "No element of any tensor: it rests on no live lane of a load."),
      !isWhole && el("p", { className: "banner note" }, "It also rests on steps that were not kept."),
      need(others),
      isWrong && !isChosen && ask && inside.needed.length > 0 && this.#again("Compare with what the right value rests on", tensor, index),
    ];
  }
}
