// Files for the editor. It holds several as one text, each under a line with its path.
import { ask } from "./pages.js";

const MAX_MIB = 8;
const MAX_FILES = 200;
const HEADING = /^# ==== warpgrade file: (.+) ====\s*$/;
const LITTER = /^(\.|~\$|__MACOSX|__pycache__|site-packages|node_modules)/;
const isSource = (name) => /\.(py|ipynb)$/i.test(name) && !LITTER.test(name);

/** A lone file is taken whatever its name, so that the server can say what it is. */
export function chosen(files) {
  return [...files].filter(({ name }) => files.length === 1 || isSource(name)).map((file) => ({ path: file.name, file }));
}

export async function dropped({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return chosen(files);
  const found = [];
  for (const entry of entries) {
    if (entry.isFile && isSource(entry.name)) {
      found.push({ path: entry.fullPath.slice(1), file: await new Promise((...ends) => entry.file(...ends)) });
    } else if (entry.isDirectory && !LITTER.test(entry.name) && found.length <= MAX_FILES) {
      const reader = entry.createReader();
      for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) entries.push(...some);
    }
  }
  return found;
}

/** As the server reads them. */
export async function textOf(files, form) {
  if (!files.length) throw new Error("None of the files ends in .py or .ipynb.");
  if (files.length > MAX_FILES) throw new Error(`There are more than ${MAX_FILES} files.`);
  if (files.reduce((size, { file }) => size + file.size, 0) > MAX_MIB * 2 ** 20) {
    throw new Error(`The ${files.length > 1 ? "files are" : "file is"} larger than ${MAX_MIB} MiB.`);
  }
  let text = "";
  for (const { path, file } of files) {
    const body = new FormData();
    body.set("csrf", form.elements.csrf.value);
    body.set("file", file);
    if (files.length > 1) body.set("path", path);
    text += JSON.parse((await ask(form.dataset.read, body)).text).text;
  }
  return text;
}

/** The finding, with its line counted from the editor's first. A report leaves out the folder that holds every file. */
export function inEditor({ file, ...finding }, text) {
  const headings = text.split("\n").map((line, at) => ({ path: HEADING.exec(line)?.[1], line: at + 1 }));
  const fitting = headings.filter(({ path }) => file && `/${path}`.endsWith(`/${file}`));
  const [heading] = fitting.sort((a, b) => a.path.length - b.path.length);
  return { ...finding, line: Number(finding.line) + (heading?.line ?? 0) };
}
