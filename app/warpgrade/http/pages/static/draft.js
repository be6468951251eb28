// Keeps the editor's text on the server. Until the server has it, the browser's storage does.
import { ask, randomName, withStorage } from "./pages.js";

const FIRST_SAVE_MS = 1000;
const NEXT_SAVE_MS = 10_000;
const MAX_KEEPALIVE_CHARS = 15_000; // browsers allow 64 KiB to a request that outlives its page

export class Draft {
  #tab = randomName();
  #stretch = 0;
  #unsaved = new Map(); // the last text of each stretch of typing
  #saving = null;
  #timer = null;
  #savedAt = -Infinity;
  #isInStorage = true;
  #failure = null;

  /** The version of a draft that was saved elsewhere after this tab's, if there is one. */
  newer = null;

  constructor(form, onChange) {
    this.form = form;
    this.onChange = onChange;
    this.base = form.elements.draft_version.value;
    this.prefix = `warpgrade:${document.body.dataset.user}:${form.dataset.problem}`;
    document.addEventListener("visibilitychange", () => document.hidden && this.save());
    for (const kind of ["blur", "pagehide", "online"]) addEventListener(kind, () => this.save());
    addEventListener("beforeunload", (leaving) => this.#unsaved.size && !this.#isInStorage && leaving.preventDefault());
  }

  get isAtRest() {
    return !this.#unsaved.size;
  }

  get hasFailed() {
    return Boolean(this.#failure);
  }

  /** In a few words, for beside the editor. */
  get state() {
    if (this.#failure) return `${this.#isInStorage ? "Kept in this browser only" : "Not saved"}. ${this.#failure.message}`;
    if (this.#unsaved.size) return "Saving…";
    return this.#savedAt < 0 ? "" : this.newer ? "Saved apart, under Drafts" : "Draft saved";
  }

  /** In a sentence, for after an error. */
  get assurance() {
    return this.#unsaved.size && !this.#isInStorage ? "Your code is still in the editor." : "Your draft is kept.";
  }

  typed(text) {
    this.#unsaved.set(this.#stretch, text);
    this.#store();
    this.#saveLater();
    this.onChange();
  }

  /** Call it before the whole text is replaced, so that the server keeps both. */
  beginStretch() {
    this.#stretch += 1;
  }

  /** The user has seen that version, and what they type may now replace it. */
  async standOn(version) {
    await this.save(); // what was typed before stays apart
    [this.base, this.newer] = [version, null];
    this.onChange();
  }

  /** For the version that a page of the server's names. */
  notice(version) {
    this.newer = version === this.base ? null : version;
    this.onChange();
  }

  save() {
    return (this.#saving ??= this.#saveAll().finally(() => (this.#saving = null)));
  }

  #saveLater() {
    const wait = Math.max(FIRST_SAVE_MS, this.#savedAt + NEXT_SAVE_MS - performance.now());
    this.#timer ??= setTimeout(() => ((this.#timer = null), this.save()), wait);
  }

  async #saveAll() {
    for (const [stretch, text] of this.#unsaved) {
      try {
        const saved = await this.#send(this.#tab, stretch, text, this.base);
        [this.base, this.newer] = saved.is_set_aside ? [this.base, saved.version] : [saved.version, null];
        [this.#failure, this.#savedAt] = [null, performance.now()];
      } catch (error) {
        this.#failure = error;
        // A text that is too long must not hold up those that came after it.
        if (error.status !== 400 || stretch === this.#stretch) {
          this.#savedAt = performance.now();
          break;
        }
      }
      if (this.#unsaved.get(stretch) === text) this.#unsaved.delete(stretch);
      else if (stretch < this.#stretch) return this.#saveAll(); // its last keystrokes go before the next stretch
      this.#store();
    }
    if (this.#unsaved.size) this.#saveLater();
    this.onChange();
  }

  async #send(tab, stretch, source, draft_version) {
    const body = new FormData();
    const fields = { csrf: this.form.elements.csrf.value, tab, stretch, source, draft_version };
    for (const [name, value] of Object.entries(fields)) body.set(name, value);
    const { text } = await ask(this.form.dataset.save, body, { keepalive: source.length < MAX_KEEPALIVE_CHARS });
    return JSON.parse(text);
  }

  #store() {
    const key = `${this.prefix}#${this.#tab}`;
    const left = { tab: this.#tab, base: this.base, at: Date.now(), texts: [...this.#unsaved] };
    this.#isInStorage = withStorage(() => {
      if (left.texts.length) localStorage.setItem(key, JSON.stringify(left));
      else localStorage.removeItem(key);
    });
  }

  #leftovers() {
    const found = [];
    withStorage(() => {
      for (const [key, stored] of Object.entries(localStorage)) {
        // Before the server kept drafts, the prefix alone was the key, and the text alone its value.
        if (key === this.prefix) found.push({ key, stored, tab: key, base: "", at: 0, texts: [[0, stored]] });
        else if (key.startsWith(`${this.prefix}#`)) found.push({ key, stored, ...JSON.parse(stored) });
      }
    });
    return found.sort((a, b) => a.at - b.at);
  }

  /** Sends what earlier pages left unsaved. Returns the text that is now the draft, if it is one of those. */
  async recover() {
    let recovered = null;
    for (const { key, stored, tab, base, texts } of this.#leftovers()) {
      try {
        for (const [stretch, text] of texts) {
          const { is_set_aside, version } = await this.#send(tab, stretch, text, base);
          if (!is_set_aside) recovered = { text, version };
        }
      } catch (error) {
        if (error.status !== 400) return { text: texts.at(-1)[1], version: base }; // it stays for the next try
        continue;
      }
      withStorage(() => localStorage.getItem(key) === stored && localStorage.removeItem(key));
    }
    return recovered;
  }
}
