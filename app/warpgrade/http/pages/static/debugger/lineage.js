// Walks back from some lanes of a value to the loads on which they rest.
import { size, spread } from "./numbers.js";

export function lanesOf(walk, transfer) {
  const offsets = spread(walk.numbers[transfer.offsets], transfer.shape);
  return {
    offsets: offsets instanceof BigInt64Array ? Float64Array.from(offsets, Number) : offsets,
    masked: transfer.masked === null ? null : spread(walk.numbers[transfer.masked], transfer.shape),
  };
}

// Each rule is given the lanes that matter, and `mark(source, lane)`.
const RULES = {
  lanewise({ sources, shape }, lanes, mark, numbers) {
    sources.forEach((source, at) => {
      const ignored = source && source.ignored !== null && spread(numbers[source.ignored], shape);
      if (source) for (const lane of lanes) if (!ignored || !ignored[lane]) mark(at, lane);
    });
  },
  move({ places, shape, shapes }, lanes, mark, numbers) {
    const from = spread(numbers[places], shape), first = size(shapes[0]);
    for (const lane of lanes) from[lane] < first ? mark(0, from[lane]) : mark(1, from[lane] - first);
  },
  reduce({ axis, shapes }, lanes, mark) {
    const length = shapes[0][axis], inner = size(shapes[0].slice(axis + 1));
    for (const lane of lanes) {
      const start = Math.floor(lane / inner) * length * inner + (lane % inner);
      for (let source = 0; source < shapes.length; source++) for (let at = 0; at < length; at++) mark(source, start + at * inner);
    }
  },
  scan({ axis, shapes, shape }, lanes, mark) {
    const length = shape.at(axis), inner = size(shape.slice(((axis + shape.length) % shape.length) + 1));
    const step = axis < 0 ? 1 : -1, done = new Set();
    for (let lane of lanes) {
      for (let at = Math.floor(lane / inner) % length; at >= 0 && at < length && !done.has(lane); at += step, lane += step * inner) {
        done.add(lane);
        shapes.forEach((_, source) => mark(source, lane));
      }
    }
  },
  dot({ shapes: [left, right], zeros }, lanes, mark, numbers) {
    const rows = left.at(-2), depth = left.at(-1), columns = right.at(-1);
    const leftIsZero = spread(numbers[zeros[0]], left), rightIsZero = spread(numbers[zeros[1]], right);
    for (const lane of lanes) {
      const row = Math.floor(lane / columns), start = Math.floor(row / rows) * depth * columns + (lane % columns);
      for (let at = 0; at < depth; at++) {
        const a = row * depth + at, b = start + at * columns;
        if (!rightIsZero[b]) mark(0, a);
        if (!leftIsZero[a]) mark(1, b);
      }
      mark(2, lane);
    }
  },
  all({ shapes }, lanes, mark) {
    shapes.forEach((shape, source) => { for (let lane = size(shape); lane--; ) mark(source, lane); });
  },
};

// `read` has a set of offsets for each tensor, and `reached` the lanes that matter for each origin.
export function trace(walk, start, startLanes) {
  const reached = new Map(), read = new Map();
  let isWhole = true;
  const flagsOf = (origin) => reached.get(origin) ?? reached.set(origin, new Uint8Array(size(walk.origins[origin].shape))).get(origin);
  const set = (flags, lane) => (flags[flags.length > 1 ? lane : 0] = 1);
  if (start !== null) for (const lane of startLanes) set(flagsOf(start), lane);
  for (let at = start ?? -1; at >= 0; at--) {
    const origin = walk.origins[at], lanes = [];
    reached.get(at)?.forEach((flag, lane) => flag && lanes.push(lane));
    if (!lanes.length) continue;
    if (origin.kind === "lost") isWhole = false;
    else if (origin.kind === "load") {
      const transfer = walk.stops[origin.transfer[0]].transfers[origin.transfer[1]], { offsets, masked } = lanesOf(walk, transfer);
      for (const lane of lanes.filter((lane) => !masked?.[lane])) {
        if (!read.has(transfer.tensor)) read.set(transfer.tensor, new Set());
        read.get(transfer.tensor).add(offsets[lane]);
      }
    } else {
      const flags = origin.sources.map((source) => source && flagsOf(source.origin));
      RULES[origin.kind](origin, lanes, (source, lane) => flags[source] && set(flags[source], lane), walk.numbers);
    }
  }
  return { read, reached, isWhole };
}

// The last store of a walk that wrote an offset, with its lanes that did.
export function storeOf(walk, tensors, tensor, offset) {
  for (let stop = walk.stops.length - 1; stop >= 0; stop--) {
    for (const transfer of walk.stops[stop].transfers.toReversed()) {
      if (transfer.kind === "load" || tensors[transfer.tensor] !== tensor) continue;
      const { offsets, masked } = lanesOf(walk, transfer), lanes = [];
      offsets.forEach((one, lane) => one === offset && !masked?.[lane] && lanes.push(lane));
      if (lanes.length) return { stop, transfer, lanes };
    }
  }
  return null;
}
