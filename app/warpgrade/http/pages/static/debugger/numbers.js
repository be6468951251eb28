// Arrays as the sandbox sends them, and numbers as people read them.

const ARRAYS = { B: Uint8Array, b: Int8Array, h: Int16Array, i: Int32Array, q: BigInt64Array, e: Uint16Array, f: Float32Array, d: Float64Array };
const decoded = new WeakMap();

export const size = (shape) => shape.reduce((product, one) => product * one, 1);
export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const shapeText = (shape) => shape.join(" × ");

function fromHalf(bits) {
  const exponent = (bits >> 10) & 31, fraction = bits & 1023, sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return exponent ? sign * (1024 + fraction) * 2 ** (exponent - 25) : sign * fraction * 2 ** -24;
}

function decode(numbers) {
  if (!decoded.has(numbers)) {
    const text = atob(numbers.data), bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const raw = new ARRAYS[numbers.type](bytes.buffer);
    decoded.set(numbers, numbers.type === "e" ? new Float32Array(raw).map(fromHalf) : raw);
  }
  return decoded.get(numbers);
}

// At the full shape: along an axis of size 1, the one value is repeated.
export function spread(numbers, shape = numbers.shape) {
  let values = decode(numbers);
  if (values.length === size(shape)) return values;
  const own = [...Array(Math.max(0, shape.length - numbers.shape.length)).fill(1), ...numbers.shape];
  for (let axis = shape.length - 1, inner = 1; axis >= 0; inner *= shape[axis--]) {
    if (own[axis] === shape[axis]) continue;
    const wider = new values.constructor(values.length * shape[axis]);
    for (let from = 0, to = 0; from < values.length; from += inner) {
      if (inner === 1) wider.fill(values[from], to, (to += shape[axis]));
      else for (let copy = 0; copy < shape[axis]; copy++, to += inner) wider.set(values.subarray(from, from + inner), to);
    }
    values = wider;
  }
  return values;
}

export function indexOf(place, shape) {
  const index = shape.map(() => 0);
  for (let axis = shape.length - 1; axis >= 0; place = Math.floor(place / shape[axis--])) index[axis] = place % shape[axis];
  return index;
}

export function numberText(value, dtype = "float", digits = 5) {
  if (dtype === "bool") return value ? "true" : "false";
  if (dtype === "uint8") return String(Number(value) & 255);
  if (typeof value === "bigint" || !dtype.startsWith("float") && !dtype.startsWith("bfloat")) return String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "inf" : "-inf";
  const isPlain = !value || (Math.abs(value) >= 1e-3 && Math.abs(value) < 10 ** Math.max(digits, 5));
  return isPlain ? String(Number(value.toPrecision(digits))) : value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
}

export function percent(part, whole) {
  const share = (100 * part) / whole;
  return part && share < 1 ? "under 1%" : part < whole && share > 99 ? "over 99%" : `${Math.round(share)}%`;
}
