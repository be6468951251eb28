// Keeps a problem's files on the server while they are edited, and holds the page until it has them.
import { ask, say, sayFailure } from "./pages.js";

const SAVE_MS = 700;
export const RETRY_MS = 5000;

export class WorkingCopy {
  #edits = 0;
  #saved = 0;
  #saving = null;
  #timer = null;
  #failure = null;
  #banner = null;
  #isLeaving = false;

  constructor(form, label) {
    this.form = form;
    this.label = label;
    if ("isUnsaved" in form.dataset) this.edited();
    document.addEventListener("visibilitychange", () => document.hidden && this.save());
    addEventListener("beforeunload", (leaving) => this.#isUnsaved && !this.#isLeaving && (this.save(), leaving.preventDefault()));
    // The browser may bring the page back as it was left, when the files have changed since.
    addEventListener("pageshow", ({ persisted }) => persisted && !this.#isUnsaved && location.reload());
    addEventListener("click", (event) => this.#clicked(event));
    addEventListener("submit", (event) => this.#submitted(event));
  }

  get #isUnsaved() {
    return this.#saved < this.#edits;
  }

  edited() {
    this.#edits += 1;
    this.#show();
    this.#saveIn(SAVE_MS);
  }

  /** Resolves to whether the server has every edit. */
  save() {
    return (this.#saving ??= this.#saveAll().finally(() => (this.#saving = null)));
  }

  /** The message stays until the server answers again. */
  troubled(error) {
    sayFailure(error, "Your edits are still on this page.");
    this.#banner = document.getElementById("message").firstChild;
  }

  recovered() {
    this.#banner?.remove();
  }

  #saveIn(ms) {
    this.#timer ??= setTimeout(() => ((this.#timer = null), this.save()), ms);
  }

  async #saveAll() {
    const { copy_id, form_version } = this.form.elements;
    while (this.#isUnsaved) {
      const [edits, body] = [this.#edits, new FormData(this.form)];
      body.delete("form_key"); // saving twice does no harm
      body.delete("file"); // a picture is added by its button
      try {
        const { copy, revision, address } = JSON.parse((await ask(this.form.dataset.save, body)).text);
        this.recovered();
        if (copy && copy_id.value && copy !== copy_id.value) {
          say("warning", "Another tab has changed these files, or discarded them. Yours are saved apart, under Unpublished work.");
        }
        [copy_id.value, form_version.value, this.#saved, this.#failure] = [copy, revision, edits, null];
        history.replaceState(null, "", address);
      } catch (error) {
        this.#failure = error;
        if (error.status !== 400) this.#saveIn(RETRY_MS);
        break;
      }
    }
    this.#show();
    return !this.#isUnsaved;
  }

  #show() {
    const failure = this.#failure && `Not saved. ${this.#failure.message.replaceAll("`", "")}`;
    this.label.textContent = failure ?? (this.#isUnsaved ? "Saving…" : "Edits saved");
    this.label.className = failure ? "caution" : "quiet";
  }

  async #clicked(event) {
    const link = event.target.closest("a:not([target])");
    if (!link || !this.#isUnsaved || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await this.save();
    location.assign(link.href);
  }

  async #submitted(event) {
    const { target, submitter } = event;
    if (event.defaultPrevented || this.#isLeaving || !this.#isUnsaved) return;
    event.preventDefault();
    await this.save();
    // A refused file goes on to the server, since this very button may be the one that removes it.
    if (this.#failure && !(this.#failure.status === 400 && target === this.form)) {
      return this.troubled(this.#failure);
    }
    if (this.#isLeaving) return; // it was a double click
    this.#isLeaving = true;
    if (submitter) target.append(Object.assign(document.createElement("input"), { type: "hidden", name: submitter.name, value: submitter.value }));
    target.submit();
  }
}
