// A problem's files: an editor for each, a live preview of the prose, and the check's faults on their lines.
import { CodeField } from "./field.js";
import { ask, say, sayFailure, smallButton } from "./pages.js";

const PREVIEW_MS = 300;
const form = document.getElementById("files");
const files = new Map();

class File {
  constructor(details) {
    this.details = details;
    this.path = details.dataset.path;
    this.field = new CodeField(details.querySelector("textarea"), `${form.dataset.origin}:${this.path}`, () => this.changed());
    details.addEventListener("toggle", () => details.open && this.open());
    if (this.isEdited) this.changed();
    if (details.open) this.open();
  }

  get isEdited() {
    return this.field.text !== this.field.served;
  }

  async open() {
    this.details.open = true;
    await this.field.upgrade(this.path.endsWith(".py"));
    const faults = [...document.querySelectorAll("#check [data-line]")].map(({ dataset }) => ({ ...dataset }));
    if (!this.isEdited) this.field.mark(faults.filter(({ file }) => file === this.path));
  }

  changed() {
    this.details.querySelector(".chip").hidden = !this.isEdited;
    clearTimeout(this.timer);
    if (this.path.endsWith(".md")) this.timer = setTimeout(() => this.preview(), PREVIEW_MS);
  }

  async preview() {
    const [text, body] = [this.field.text, new FormData()];
    body.set("csrf", form.elements.csrf.value);
    body.set("text", text);
    try {
      const html = (await ask("/course/preview", body)).text;
      if (text === this.field.text) this.details.querySelector(".preview").innerHTML = html; // the server escaped it
    } catch (error) {
      sayFailure(error, "Your edits are kept in this browser.");
    }
  }
}

for (const details of form.querySelectorAll(".file")) files.set(details.dataset.path, new File(details));

if ([...files.values()].some((file) => file.isEdited)) {
  function discard() {
    for (const { field } of files.values()) {
      field.replace(field.served);
      field.forget();
    }
    say();
  }
  say("", "Edits that you made in this browser are restored. ", smallButton("Discard them", discard));
}

form.addEventListener("submit", async (event) => {
  const { name, value } = event.submitter;
  if (name === "remove" && !confirm(`Remove ${value}?`)) return event.preventDefault();
  if (name !== "check") return;
  event.preventDefault();
  try {
    const { url } = await ask(form.action, new FormData(form, event.submitter));
    for (const { field } of files.values()) field.forget();
    location.assign(url);
  } catch (error) {
    sayFailure(error, "Your edits are kept in this browser.");
  }
});

// Enter would press the form's first button, which checks.
form.elements.new_path.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  form.requestSubmit(document.getElementById("add"));
});

document.addEventListener("replaced", () => [...files.values()].find(({ details }) => details.open)?.open());

document.addEventListener("click", async (event) => {
  const fault = event.target.closest("#check .finding a")?.closest(".finding").dataset;
  const file = files.get(fault?.file);
  if (!file) return;
  event.preventDefault();
  await file.open();
  file.details.scrollIntoView({ block: "nearest" });
  file.field.goTo({ line: fault.line ?? 1 });
});
