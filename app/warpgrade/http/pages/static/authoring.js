// A problem's files: an editor for each, a live preview of the prose, and the check's faults on their lines.
import { CodeField } from "./field.js";
import { ask, say, withStorage } from "./pages.js";
import { RETRY_MS, WorkingCopy } from "./working_copy.js";

const PREVIEW_MS = 300;
const form = document.getElementById("files");
const copy = new WorkingCopy(form, document.getElementById("saving"));
const files = new Map();

class File {
  constructor(details) {
    this.details = details;
    this.path = details.dataset.path;
    this.chip = details.querySelector(".chip");
    this.wasEdited = !this.chip.hidden;
    this.field = new CodeField(details.querySelector("textarea"), () => this.changed());
    details.addEventListener("toggle", () => details.open && this.open());
    if (this.field.text !== this.field.served) this.changed(); // typed before this script arrived
    if (details.open) this.open();
  }

  async open() {
    this.details.open = true;
    await this.field.upgrade(this.path.endsWith(".py"));
    const faults = [...document.querySelectorAll("#check [data-line]")].map(({ dataset }) => ({ ...dataset }));
    this.field.mark(faults.filter(({ file }) => file === this.path));
  }

  changed() {
    this.chip.hidden = !this.wasEdited && this.field.text === this.field.served;
    document.getElementById("restored")?.remove();
    copy.edited();
    clearTimeout(this.timer);
    if (this.path.endsWith(".md")) this.timer = setTimeout(() => this.preview(), PREVIEW_MS);
  }

  async preview() {
    const [text, body] = [this.field.text, new FormData()];
    body.set("csrf", form.elements.csrf.value);
    body.set("text", text);
    try {
      const html = (await ask(form.dataset.preview, body)).text;
      if (text === this.field.text) this.details.querySelector(".preview").innerHTML = html; // the server escaped it
      if (this.isPreviewOwed) copy.recovered();
      this.isPreviewOwed = false;
    } catch (error) {
      if (!this.isPreviewOwed) copy.troubled(error);
      this.isPreviewOwed = true;
      clearTimeout(this.timer);
      if (error.status !== 400) this.timer = setTimeout(() => this.preview(), RETRY_MS);
    }
  }
}

for (const details of form.querySelectorAll(".file:has(textarea)")) files.set(details.dataset.path, new File(details));

form.addEventListener("submit", (event) => {
  const { name, value } = event.submitter;
  if (name === "remove" && !confirm(`Remove ${value}?`)) event.preventDefault();
});

// The server would refuse so long a form whole.
form.querySelector("[type=file]").addEventListener("change", ({ target }) => {
  const [picture] = target.files;
  if (!(picture?.size > target.dataset.maxBytes)) return;
  say("error", `${picture.name} is too large: the limit for a picture is ${target.dataset.maxBytes / 2 ** 20} MiB.`);
  target.value = "";
});

// Enter would press the form's first button, which checks.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input:not([type=file])")) return;
  event.preventDefault();
  event.target.closest(".actions, .row").querySelector("button").click();
});

document.addEventListener("replaced", () => [...files.values()].find(({ details }) => details.open)?.open());

document.addEventListener("click", async (event) => {
  const fault = event.target.closest("#check .finding a")?.closest(".finding").dataset;
  if (!fault) return;
  event.preventDefault();
  const file = files.get(fault.file);
  const picture = !file && [...form.querySelectorAll(".file")].find(({ dataset }) => dataset.path === fault.file);
  if (picture) return (picture.open = true), picture.scrollIntoView({ block: "nearest" });
  if (!file) return say("", `There is no file named ${fault.file} now.`);
  await file.open();
  file.details.scrollIntoView({ block: "nearest" });
  if (file.field.goTo(fault.line ? fault : { line: 1 })) return say();
  file.field.goTo({ line: Math.min(fault.line, file.field.text.split("\n").length) });
  say("", "That line has been changed since the check.");
});

// Before the server kept edits, the browser did, under the version or the check that they began from.
const origin = form.elements.check_id.value || form.elements.base.value || `new-${new URL(location).searchParams.get("base") ?? ""}`;
for (const { path, field } of form.elements.copy_id.value ? [] : files.values()) {
  const key = `warpgrade:${document.body.dataset.user}:${form.dataset.problem}:${origin}:${path}`;
  let text = null;
  withStorage(() => (text = localStorage.getItem(key)));
  if (text === null) continue;
  field.replace(text);
  if (await copy.save()) localStorage.removeItem(key);
}
