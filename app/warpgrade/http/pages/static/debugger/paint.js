// The kinds of cell. Each has a pattern or a lightness of its own, so none rests on colour.

export const [VALUE, PLAIN, RIGHT, VOID, GHOST, LIT, BELOW, ABOVE, UNWRITTEN, NAN, WRONG, OUTSIDE] = Array(12).keys();
export const MASKED = 64; // added to a kind

const rising = (x, y) => (x + y) % 6 < 1.5;
const crossed = (x, y) => (x + y) % 8 < 1 || (x - y + 8000) % 8 < 1;
// By kind: its name, its ground, the colour and the shape of its pattern, and its sign in a large cell.
export const KINDS = [
  ["", "low"],
  ["", "plain"],
  ["right", "right"],
  ["", "void"],
  ["masked off", "plain", "hatch", rising],
  ["touched", "lit"],
  ["−∞", "below", "below-ink", (x, y) => y % 4 < 1],
  ["+∞", "above", "above-ink", (x) => x % 4 < 1],
  ["never written", "unwritten", "unwritten-ink", (x, y) => x % 5 < 2 && y % 5 < 2],
  ["NaN", "nan", "nan-ink", (x, y) => (x % 6 < 3) === (y % 6 < 3)],
  ["wrong", "wrong", "wrong-ink", crossed],
  ["out of bounds", "wrong", "wrong-ink", crossed],
];
const PERIOD = 120; // of every pattern
const probe = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const patterns = new Map();
let palette = new Map();

export const forgetColours = () => (palette = new Map());
export const colourOf = (name) => `rgb(${channels(name).subarray(0, 3).join(" ")} / ${channels(name)[3] / 255})`;

function channels(name) {
  if (!palette.has(name)) {
    probe.fillStyle = getComputedStyle(document.body).getPropertyValue(`--cell-${name}`);
    probe.clearRect(0, 0, 1, 1);
    probe.fillRect(0, 0, 1, 1);
    palette.set(name, probe.getImageData(0, 0, 1, 1).data);
  }
  return palette.get(name);
}

const packed = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;

function ramp() {
  if (!palette.has("ramp")) {
    const stops = ["low", "middle", "high"].map(channels);
    const mix = (from, to, share) => [0, 1, 2].map((at) => Math.round(from[at] + share * (to[at] - from[at])));
    palette.set("ramp", Int32Array.from({ length: 256 }, (_, at) => packed(mix(stops[at >> 7], stops[1 + (at >> 7)], (at & 127) / 127))));
  }
  return palette.get("ramp");
}

function tiled(pattern) {
  if (!patterns.has(pattern)) patterns.set(pattern, Uint8Array.from({ length: PERIOD * PERIOD }, (_, at) => pattern(at % PERIOD, Math.floor(at / PERIOD))));
  return patterns.get(pattern);
}

export const shadeOf = (value, [low, high]) => (high > low ? Math.round((255 * (Number(value) - low)) / (high - low)) : low ? 128 : 0);

export function isDark(kind, shade) {
  const colour = kind === VALUE ? ramp()[shade] : packed(channels(KINDS[kind][1]));
  return 0.3 * (colour & 255) + 0.59 * ((colour >> 8) & 255) + 0.11 * ((colour >> 16) & 255) < 135;
}

// `kinds` and `shades` have an entry for each pixel. A pattern is left out where numbers are written over it.
export function paint(context, kinds, shades, width, left = 0, top = 0, ratio = 1, isPatterned = true) {
  const height = kinds.length / width, image = context.createImageData(width, height), pixels = new Int32Array(image.data.buffer);
  const grounds = KINDS.map((kind) => packed(channels(kind[1]))), inks = KINDS.map((kind) => kind[2] && packed(channels(kind[2])));
  const shapes = KINDS.map((kind) => kind[3] && isPatterned && tiled(kind[3])), heat = ramp(), hatching = tiled(rising);
  const across = Int32Array.from({ length: width }, (_, x) => Math.floor(x / ratio) % PERIOD);
  for (let y = 0, at = 0; y < height; y++) {
    const row = (Math.floor(y / ratio) % PERIOD) * PERIOD;
    for (let x = 0; x < width; x++, at++) {
      const kind = kinds[at] & ~MASKED, isMasked = kinds[at] & MASKED, spot = row + across[x];
      if (isMasked && isPatterned && hatching[spot]) pixels[at] = inks[GHOST];
      else if (kind === VALUE) pixels[at] = isMasked ? grounds[GHOST] : heat[shades[at]];
      else pixels[at] = shapes[kind] && shapes[kind][spot] ? inks[kind] : grounds[kind];
    }
  }
  context.putImageData(image, left, top);
}

export function swatch(kind, width = 14) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height: 12, className: "swatch" });
  const shades = Uint8Array.from({ length: width * 12 }, (_, at) => (255 * (at % width)) / (width - 1));
  paint(canvas.getContext("2d"), new Uint8Array(width * 12).fill(kind), shades, width);
  return canvas;
}
