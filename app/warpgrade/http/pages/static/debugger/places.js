// From offsets in a tensor's buffer to its indices, and sets of them in words.
import { count, indexOf } from "./numbers.js";

const MOST_RANGES = 3;

// The slowest axis takes whatever is left, so an offset past the end gives an index past the end.
export function locator({ shape, strides }) {
  const moving = shape.map((_, axis) => axis).filter((axis) => strides[axis]);
  const long = moving.filter((axis) => shape[axis] > 1);
  const slowest = moving.find((axis) => long.every((other) => strides[axis] >= strides[other]));
  const axes = [...new Set([slowest ?? [], long.sort((a, b) => strides[b] - strides[a])].flat())];
  const index = shape.map(() => 0);
  // Gives the same array each time, or null between the elements of a tensor that has gaps.
  return (offset) => {
    for (let at = 0; at < axes.length; at++) {
      const axis = axes[at];
      index[axis] = Math.floor(offset / strides[axis]);
      offset -= index[axis] * strides[axis];
      if (at && index[axis] >= shape[axis]) return null;
    }
    return offset ? null : index;
  };
}

export const isInBuffer = ({ bounds }, offset) => offset >= bounds[0] && offset < bounds[1];
export const offsetOf = ({ strides }, index) => index.reduce((sum, at, axis) => sum + at * strides[axis], 0);
export const elementText = (name, index) => (index.length ? `${name}[${index.join(", ")}]` : name);

export function offsetText(tensor, offset) {
  const index = locator(tensor)(offset);
  return index ? elementText(tensor.name, index) : `${tensor.name} + ${count(offset)}, between its elements`;
}

// A box is a corner and a shape. Gives -1 outside it.
export function placeIn({ corner, shape }, index) {
  let place = 0;
  for (let axis = 0; axis < shape.length; axis++) {
    const at = index[axis] - corner[axis];
    if (!(at >= 0 && at < shape[axis])) return -1;
    place = place * shape[axis] + at;
  }
  return place;
}

export const indexIn = ({ corner, shape }, place) => indexOf(place, shape).map((at, axis) => at + corner[axis]);
export const keptBox = (tensor) => ({ corner: tensor.corner, shape: tensor.values.shape });

export function rangesText(name, axes) {
  const text = ([start, end]) => (end === start + 1 ? start : `${start}:${end}`);
  return elementText(name, axes.map((ranges) => ranges.map(text).join(" and ")));
}

function rangesOf(indices) {
  const ranges = [];
  for (const at of [...indices].sort((a, b) => a - b)) {
    if (ranges.at(-1)?.[1] === at) ranges.at(-1)[1]++;
    else ranges.push([at, at + 1]);
  }
  return ranges.length > MOST_RANGES ? [[ranges[0][0], ranges.at(-1)[1]]] : ranges;
}

// As slices, such as k[0, 0:32, 0:64]. `isExact` says whether they hold nothing else.
export function region(tensor, offsets) {
  const locate = locator(tensor), seen = tensor.shape.map(() => new Set());
  let located = 0;
  for (const offset of offsets) {
    const index = locate(offset);
    if (!index) continue;
    located++;
    for (let axis = 0; axis < index.length; axis++) seen[axis].add(index[axis]);
  }
  if (!located) return { text: `the gaps between the elements of ${tensor.name}`, isExact: true };
  const axes = seen.map(rangesOf), extent = (ranges) => ranges.reduce((sum, [start, end]) => sum + end - start, 0);
  return { text: rangesText(tensor.name, axes), isExact: axes.reduce((all, ranges) => all * extent(ranges), 1) === offsets.size };
}
