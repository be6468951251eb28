// Draws one slice of a sheet on a canvas: its cells, their borders, the axes and the cursor.
import { colourOf, isDark, MASKED, paint, shadeOf, VALUE, VOID } from "./paint.js";

const FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const CHAR = 6.1;
export const NUMBER_WIDTH = 46, NUMBER_HEIGHT = 16;

// The last two axes, or the only one, folded into rows.
export function tableOf({ shape, corner }) {
  if (shape.length > 1) return { rows: shape.at(-2), columns: shape.at(-1), top: corner.at(-2), left: corner.at(-1), rowStep: 1 };
  const length = shape[0] ?? 1, columns = Math.min(length, Math.max(8, 2 ** Math.floor(Math.log2(Math.sqrt(length)) + 1)));
  return { rows: Math.ceil(length / columns), columns, top: corner[0] ?? 0, left: 0, rowStep: columns };
}

export function marginsOf(sheet, table) {
  const longest = Math.max(String(table.top).length, String((table.top + table.rows * table.rowStep) * (sheet.scale?.[0] ?? 1)).length);
  return { left: Math.ceil(8 + CHAR * longest), top: 15 };
}

// For each pixel along an axis, its first cell and the one after its last.
function cellsAlong(pixels, first, cells) {
  const starts = Int32Array.from({ length: pixels + 1 }, (_, at) => first + Math.floor((at * cells) / pixels));
  return [starts, starts.map((start, at) => Math.max(start + 1, starts[at + 1] ?? 0))];
}

// Where cells are smaller than pixels, the most telling kind wins, so that one wrong cell still shows.
function sample(sheet, view, width, height) {
  const kinds = new Uint8Array(width * height), shades = new Uint8Array(width * height), { columns } = view.table;
  const [lefts, rights] = cellsAlong(width, view.left, view.columns), [tops, bottoms] = cellsAlong(height, view.top, view.rows);
  for (let y = 0; y < height; y++) {
    if (y && tops[y] === tops[y - 1] && bottoms[y] === bottoms[y - 1]) {
      kinds.copyWithin(y * width, (y - 1) * width, y * width);
      shades.copyWithin(y * width, (y - 1) * width, y * width);
      continue;
    }
    for (let x = 0, at = y * width; x < width; x++, at++) {
      if (x && lefts[x] === lefts[x - 1] && rights[x] === rights[x - 1]) {
        kinds[at] = kinds[at - 1];
        shades[at] = shades[at - 1];
        continue;
      }
      let best = -1;
      for (let row = tops[y]; row < bottoms[y]; row++) {
        for (let place = view.start + row * columns + lefts[x], end = place + rights[x] - lefts[x]; place < end; place++) {
          if (best < 0 || (sheet.kinds[place] & ~MASKED) > (sheet.kinds[best] & ~MASKED)) best = place;
        }
      }
      kinds[at] = sheet.kinds[best] ?? VOID;
      if (sheet.kinds[best] === VALUE) shades[at] = shadeOf(sheet.values[best], sheet.range);
    }
  }
  return [kinds, shades];
}

function ticks(first, cells, pixels, room) {
  let step = 1;
  while ((step * pixels) / cells < room) step *= 2;
  const start = Math.ceil(first / step) * step;
  return Array.from({ length: Math.max(0, Math.ceil((first + cells - start) / step)) }, (_, at) => start + at * step);
}

function drawAxes(context, sheet, view, x, y) {
  const { table } = view, [rowScale, columnScale] = sheet.scale ?? [1, 1], isFolded = sheet.shape.length < 2;
  context.font = `10px ${FONT}`;
  context.fillStyle = colourOf("axis");
  context.textBaseline = "top";
  context.textAlign = "left";
  const label = (column) => `${isFolded && table.rows > 1 ? "+" : ""}${column * columnScale}`;
  for (const column of ticks(table.left + view.left, view.columns, view.width, CHAR * label(table.left + table.columns).length + 12)) {
    const at = x(column - table.left);
    if (at + CHAR * label(column).length > view.x + view.width) continue;
    context.fillText(label(column), at + 3, 2);
    context.fillRect(at, 3, 1, view.y - 3);
  }
  context.textAlign = "right";
  const shift = isFolded ? 0 : table.top;
  for (const row of ticks(shift + view.top, view.rows, view.height, 15)) {
    if (y(row - shift) + 10 > view.y + view.height + 3) continue;
    context.fillText(isFolded ? table.top + row * table.rowStep : row * rowScale, view.x - 6, y(row - shift) + 2);
    context.fillRect(view.x - 4, y(row - shift), 4, 1);
  }
}

// Where groups are only a few pixels wide, their borders would hide the cells.
function drawBorders(context, groups, view, x, y) {
  const { columns } = view.table, across = new Path2D(), down = new Path2D(), lengths = [0, 0];
  for (let row = view.top; row < view.top + view.rows; row++) {
    for (let column = view.left, at = view.start + row * columns + column; column < view.left + view.columns; column++, at++) {
      if (column > view.left && groups[at] !== groups[at - 1] && ++lengths[0] < 30000) down.rect(x(column) - 0.5, y(row), 1, y(row + 1) - y(row));
      if (row > view.top && groups[at] !== groups[at - columns] && ++lengths[1] < 30000) across.rect(x(column), y(row) - 0.5, x(column + 1) - x(column), 1);
    }
  }
  context.fillStyle = colourOf("border");
  if (lengths[0] / view.rows < view.width / 5) context.fill(down);
  if (lengths[1] / view.columns < view.height / 5) context.fill(across);
}

function drawNumbers(context, sheet, view, x, y) {
  context.font = `10px ${FONT}`;
  context.textAlign = "center";
  context.textBaseline = "middle";
  const room = Math.floor((view.width / view.columns - 3) / CHAR);
  for (let row = view.top; row < view.top + view.rows; row++) {
    for (let column = view.left; column < view.left + view.columns; column++) {
      const place = view.start + row * view.table.columns + column, kind = sheet.kinds[place];
      if (kind === undefined) continue;
      const plain = kind & ~MASKED, shade = kind === VALUE ? shadeOf(sheet.values[place], sheet.range) : 0;
      const mark = (text) => (kind & MASKED ? `(${text})` : sheet.marks?.[plain] ? sheet.marks[plain] + text : text);
      const text = [4, 3, 2, 1].map((digits) => mark(sheet.text(place, digits))).find((one) => one.length <= room) ?? "…";
      context.fillStyle = isDark(plain, shade) ? "#fff" : "#10141b";
      context.fillText(text, (x(column) + x(column + 1)) / 2, (y(row) + y(row + 1)) / 2 + 1);
    }
  }
}

function drawCursor(context, view, place, x, y) {
  const row = Math.floor((place - view.start) / view.table.columns), column = (place - view.start) % view.table.columns;
  if (row < view.top || row >= view.top + view.rows || column < view.left || column >= view.left + view.columns) return;
  const width = Math.max(7, x(column + 1) - x(column)), height = Math.max(7, y(row + 1) - y(row));
  const box = [(x(column) + x(column + 1) - width) / 2, (y(row) + y(row + 1) - height) / 2, width, height];
  for (const [colour, thickness] of [["#fff", 4], ["#000", 2]]) {
    Object.assign(context, { strokeStyle: colour, lineWidth: thickness });
    context.strokeRect(...box);
  }
}

// `view` has the cells that show (start, top, left, rows, columns), and their pixels (x, y, width, height).
export function draw(canvas, sheet, view, cursor = null) {
  const ratio = Math.min(2, Math.ceil(devicePixelRatio)), rim = view.x ? 4 : 0, context = canvas.getContext("2d");
  const whole = { width: view.x + view.width + rim, height: view.y + view.height + rim };
  Object.assign(canvas, { width: whole.width * ratio, height: whole.height * ratio });
  Object.assign(canvas.style, { width: `${whole.width}px`, height: `${whole.height}px` });
  const x = (column) => view.x + ((column - view.left) * view.width) / view.columns;
  const y = (row) => view.y + ((row - view.top) * view.height) / view.rows;
  const hasNumbers = sheet.text && view.x && view.width / view.columns >= NUMBER_WIDTH - 8 && view.height / view.rows >= NUMBER_HEIGHT - 3;
  const [kinds, shades] = sample(sheet, view, view.width * ratio, view.height * ratio);
  paint(context, kinds, shades, view.width * ratio, view.x * ratio, view.y * ratio, ratio, !hasNumbers);
  if (!view.x) return;
  context.scale(ratio, ratio);
  if (view.width / view.columns >= 9 && view.height / view.rows >= 9) {
    context.fillStyle = colourOf("seam");
    for (let at = 1; at < view.columns; at++) context.fillRect(x(view.left + at) - 0.5, view.y, 1, view.height);
    for (let at = 1; at < view.rows; at++) context.fillRect(view.x, y(view.top + at) - 0.5, view.width, 1);
  }
  if (sheet.groups) drawBorders(context, sheet.groups, view, x, y);
  Object.assign(context, { strokeStyle: colourOf("frame"), lineWidth: 1 });
  context.strokeRect(view.x + 0.5, view.y + 0.5, view.width - 1, view.height - 1);
  if (hasNumbers) drawNumbers(context, sheet, view, x, y);
  drawAxes(context, sheet, view, x, y);
  if (cursor !== null) drawCursor(context, view, cursor, x, y);
}

export function thumbnail(sheet, width = 56, height = 24) {
  const canvas = Object.assign(document.createElement("canvas"), { className: "thumbnail" }), table = tableOf(sheet);
  const flat = sheet.shape.length < 2 ? { rows: 1, columns: sheet.kinds.length } : table;
  draw(canvas, sheet, { table: flat, ...flat, start: sheet.shape.length > 2 ? (sheet.start ?? 0) - ((sheet.start ?? 0) % (table.rows * table.columns)) : 0, top: 0, left: 0, x: 0, y: 0, width, height });
  return canvas;
}
