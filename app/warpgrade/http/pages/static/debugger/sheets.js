// A sheet is what a grid shows: a box of cells, each with a kind, and perhaps a value and a group.
import { indexOf, numberText, size, spread } from "./numbers.js";
import { ABOVE, BELOW, GHOST, LIT, MASKED, NAN, OUTSIDE, PLAIN, RIGHT, UNWRITTEN, VALUE, VOID, WRONG } from "./paint.js";
import { elementText, indexIn, isInBuffer, keptBox, locator, placeIn } from "./places.js";

const MOST_CELLS = 1 << 18;

export function valueSheet(name, box, values, dtype, masked = null) {
  const kinds = new Uint8Array(values.length);
  let low = Infinity, high = -Infinity;
  for (let at = 0; at < values.length; at++) {
    const value = Number(values[at]);
    if (!Number.isFinite(value)) kinds[at] = Number.isNaN(value) ? NAN : value > 0 ? ABOVE : BELOW;
    else if (!masked?.[at]) {
      if (value < low) low = value;
      if (value > high) high = value;
    }
    if (masked?.[at]) kinds[at] |= MASKED;
  }
  const text = (place, digits) => numberText(values[place], dtype, digits);
  return {
    ...box, name, kinds, values, dtype, text,
    range: dtype === "bool" ? [0, 1] : [low, high],
    describe: (place) => `${elementText(name, indexIn(box, place))} = ${text(place, 7)}${masked?.[place] ? ", masked off" : ""}`,
  };
}

export function tileSheet(walk, { name, shape, values, masked, dtype }) {
  const flags = masked === null ? null : spread(walk.numbers[masked], shape);
  return valueSheet(name, { corner: shape.map(() => 0), shape }, spread(walk.numbers[values], shape), dtype, flags);
}

// `view` is "states", "values" or "expected".
export function tensorSheet(tensor, view) {
  const sheet = valueSheet(tensor.name, keptBox(tensor), spread(view === "expected" ? tensor.expected : tensor.values), tensor.dtype);
  if (!tensor.writers) return sheet;
  const writers = spread(tensor.writers), programs = spread(tensor.programs), states = tensor.states && spread(tensor.states);
  const { kinds, text, describe } = sheet, isUnwritten = (at) => view !== "expected" && (states ? states[at] === 2 : writers[at] < 0);
  for (let at = 0; at < kinds.length; at++) {
    if (isUnwritten(at)) kinds[at] = UNWRITTEN;
    else if (view === "states") kinds[at] = !states[at] ? RIGHT : kinds[at] === VALUE ? WRONG : kinds[at];
  }
  return {
    ...sheet,
    groups: Float64Array.from(writers, (writer, at) => writer * 2 ** 31 + programs[at]),
    groupsAre: "a program",
    text: (place, digits) => (isUnwritten(place) ? "—" : text(place, digits)),
    describe: (place) =>
      isUnwritten(place) ? `${elementText(tensor.name, indexIn(sheet, place))} is never written`
      : describe(place) + (view === "states" ? (states[place] ? ", wrong" : ", right") : ""),
  };
}

// The whole tensor if it is small enough, or else the part around the first offset; and a margin for what lies outside.
function boxAround(tensor, first, strays) {
  const shape = [...tensor.shape];
  while (size(shape) > MOST_CELLS) {
    const leading = shape.findIndex((one, axis) => one > 1 && axis < shape.length - 2);
    const axis = leading < 0 ? shape.indexOf(Math.max(...shape)) : leading;
    shape[axis] = 2 ** Math.ceil(Math.log2(shape[axis]) - 1);
  }
  const corner = shape.map((one, axis) => Math.max(0, Math.min(Math.floor((first?.[axis] ?? 0) / one) * one, tensor.shape[axis] - one)));
  const locate = locator(tensor), lows = [...corner], highs = corner.map((at, axis) => at + shape[axis]);
  for (const offset of strays) {
    locate(offset)?.forEach((at, axis) => {
      const margin = axis < shape.length - 2 ? 1 : Math.max(shape[axis], shape.length > 1 ? 64 : 4096);
      if (at < 0) lows[axis] = Math.min(lows[axis], Math.max(at, corner[axis] - margin));
      if (at >= tensor.shape[axis]) highs[axis] = Math.max(highs[axis], Math.min(at + 1, corner[axis] + shape[axis] + margin));
    });
  }
  return { corner: lows, shape: highs.map((high, axis) => high - lows[axis]) };
}

// The tensor with some offsets lit. `ghosts` are those at which masked lanes point.
export function litSheet(tensor, offsets, ghosts = [], lit = "touched") {
  const locate = locator(tensor), strays = [...offsets].filter((offset) => !isInBuffer(tensor, offset));
  const [first] = strays.length ? strays : offsets.size ? offsets : ghosts;
  const box = boxAround(tensor, locate(first ?? 0)?.slice(), strays), kinds = new Uint8Array(size(box.shape)).fill(PLAIN);
  box.shape.forEach((length, axis) => {
    const inner = size(box.shape.slice(axis + 1));
    for (let at = 0; at < length; at++) {
      const index = box.corner[axis] + at;
      if (index < 0 || index >= tensor.shape[axis]) for (let start = at * inner; start < kinds.length; start += length * inner) kinds.fill(VOID, start, start + inner);
    }
  });
  const placeOf = (offset) => (locate(offset) ? placeIn(box, locate(offset)) : -1);
  for (const offset of ghosts) if (isInBuffer(tensor, offset)) kinds[placeOf(offset)] = GHOST;
  for (const offset of offsets) kinds[placeOf(offset)] = isInBuffer(tensor, offset) ? LIT : OUTSIDE;
  const words = { [LIT]: lit, [GHOST]: "masked off", [OUTSIDE]: "out of bounds", [VOID]: "outside the tensor", [PLAIN]: `not ${lit}` };
  return {
    ...box, name: tensor.name, kinds, placeOf, names: { [LIT]: lit },
    start: Math.max(0, placeOf(first ?? 0)),
    edges: strays.length ? tensor.shape : null,
    describe: (place) => `${elementText(tensor.name, indexIn(box, place))}: ${words[kinds[place]]}`,
  };
}

// An output of which only a part is kept, in blocks. The darker a block, the more of it is not right.
export function overviewSheet({ name, overview }) {
  const { wrong_tenths: wrong, unwritten_tenths: unwritten, block, shape } = overview;
  const tenths = [...wrong.join("")].map((one, at) => Math.min(10, parseInt(one, 16) + parseInt(unwritten.join("")[at], 16)));
  const box = { corner: [0, 0], shape: [wrong.length, wrong[0].length] };
  const firstOf = (place) => {
    const [row, column] = indexOf(place, box.shape);
    return indexOf(row * block[0] * shape.at(-1) + column * block[1], shape);
  };
  return {
    ...box, name: `all of ${name}`, firstOf, scale: block, values: tenths.map((one) => 10 * one), range: [0, 100], dtype: "percent",
    kinds: Uint8Array.from(tenths, (one) => (one === 10 ? WRONG : one ? VALUE : RIGHT)),
    isInBlocks: true,
    describe: (place) => `The block from ${elementText(name, firstOf(place))}: ${tenths[place] % 10 ? `about ${10 * tenths[place]}%` : tenths[place] ? "all" : "none"} wrong`,
  };
}
