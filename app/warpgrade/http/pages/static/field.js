// A text area for code, which becomes the editor where that was built.
import { element } from "./pages.js";

const editorModule = "editor" in document.body.dataset ? import("./editor.js").catch(() => null) : null;

export class CodeField {
  #editor = null;
  #upgrading = null;

  constructor(textarea, onChange = () => {}) {
    this.textarea = textarea;
    this.served = textarea.defaultValue;
    this.onChange = onChange;
    textarea.addEventListener("input", () => this.onChange());
  }

  get text() {
    return this.textarea.value;
  }

  upgrade(isPython) {
    return (this.#upgrading ??= this.#mount(isPython));
  }

  async #mount(isPython) {
    const module = await editorModule;
    if (!module) return;
    const parent = element("div", "editor");
    this.textarea.after(parent);
    this.#editor = module.createEditor({
      parent,
      isPython,
      text: this.text,
      label: this.textarea.getAttribute("aria-label"),
      nonce: document.querySelector("script[nonce]").nonce,
      onChange: (text) => {
        this.textarea.value = text;
        this.onChange();
      },
    });
    if (document.activeElement === this.textarea) this.#editor.focus(this.textarea.selectionEnd);
    this.textarea.hidden = true;
  }

  replace(text) {
    if (this.#editor) return this.#editor.replace(text);
    this.textarea.value = text;
    this.onChange();
  }

  /** Where the finding's line is now, since the text may have changed after it was sent. */
  #lineOf({ line, text }) {
    const lines = this.text.split("\n").map((one) => one.trim().slice(0, 300));
    const fits = (one, at) => (text === undefined ? at + 1 === Number(line) : one === text.slice(0, 300));
    const found = lines.flatMap((one, at) => (fits(one, at) ? at + 1 : []));
    return found.sort((a, b) => Math.abs(a - line) - Math.abs(b - line))[0];
  }

  mark(findings) {
    const placed = findings.map((finding) => ({ ...finding, line: this.#lineOf(finding) }));
    this.#editor?.mark(placed.filter(({ line }) => line));
  }

  /** False if that line is gone. */
  goTo(finding) {
    const line = this.#lineOf(finding);
    if (line && this.#editor) this.#editor.goTo(line);
    else if (line) {
      const lines = this.text.split("\n");
      const end = lines.slice(0, line).join("\n").length;
      this.textarea.focus();
      this.textarea.setSelectionRange(end - lines[line - 1].length, end);
    }
    return Boolean(line);
  }
}
