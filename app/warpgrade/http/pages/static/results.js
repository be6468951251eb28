// Keeps what surrounds the editor true: the results, the standing, the open tab, and what a Submit counts for.
import { follow } from "./live.js";
import { fetchPage, replaceParts, say, sayFailure } from "./pages.js";

const PARTS = ["result", "last-submit", "standing", "stakes", "tabs"];
const RETRY_MS = 2000;
const [SEARCH_MS, MAX_SEARCH_MS] = [1000, 20000];
const MAX_WAIT_SECONDS = 24 * 3600;
const SPREAD_SECONDS = 3; // or a whole class would ask at the deadline's very moment
const part = (id) => document.getElementById(id);

/** Changes the page's address, which says what it shows. What the editor started from is no part of that. */
export function setAddress(changes = {}) {
  const url = new URL(location.href);
  url.hash = "";
  for (const name of ["starter", "load", "draft"]) url.searchParams.delete(name);
  for (const [name, value] of Object.entries(changes)) url.searchParams.set(name, value);
  history.replaceState(null, "", url);
}

export class Results {
  #live = new Map(); // by the address of its events
  #asked = 0;
  #isOwed = false;
  #trouble = null;
  #timer = null;
  #searched = null;
  #searchMs = SEARCH_MS;

  constructor(draft, onReport) {
    this.draft = draft;
    this.onReport = onReport;
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
    addEventListener("focus", () => this.refresh());
    this.#settle(part("stakes"));
  }

  /** Shows a submission that has just been sent. */
  watch(id, events, { mayHoldAttempt }) {
    setAddress({ submission: id });
    const hasOthers = this.#live.size > 0;
    this.#asked += 1; // an answer that is on its way is for the earlier one
    part("result").dataset.state = "sent";
    part("result").replaceChildren(this.#follow(events));
    if (mayHoldAttempt || hasOthers || this.#isOwed) this.refresh();
  }

  /** A quiet one leaves the page's message alone if it fails. */
  async refresh({ isQuiet = false } = {}) {
    const [asked, base] = [++this.#asked, this.draft.isAtRest && this.draft.base];
    let page;
    try {
      page = await fetchPage(location.href);
    } catch (error) {
      if (asked !== this.#asked) return;
      if (!isQuiet) this.#troubled(error);
      if (this.#isOwed) setTimeout(() => asked === this.#asked && this.refresh(), RETRY_MS);
      return;
    }
    if (asked !== this.#asked) return;
    this.#isOwed = false;
    this.#recovered();
    if (this.draft.isAtRest && this.draft.base === base) this.draft.notice(page.querySelector("[name=draft_version]").value);
    this.#show(page);
  }

  #show(page) {
    const before = Object.fromEntries(PARTS.map((id) => [id, part(id)]));
    const [stakes, scrolled] = [page.getElementById("stakes"), before.tabs.querySelector(".pane").scrollTop];
    const openTab = () => document.querySelector("#tabs [aria-current]")?.id;
    const tab = openTab();
    replaceParts(page, PARTS);
    if (openTab() === tab) part("tabs").querySelector(".pane").scrollTop = scrolled;
    this.#settle(stakes);
    const { stated } = stakes.dataset;
    if (stated && stated !== before.stakes.dataset.stated && !part("message").querySelector(".error")) {
      say("warning", `What Submit counts for has changed: ${stated}.`);
    }
    const spoken = ["last-submit", "result"].filter((id) => part(id) !== before[id] && !part(id).dataset.events);
    if (spoken.length) part("spoken").textContent = spoken.map((id) => part(id).querySelector("p:has(.chip), .outcome")?.innerText).join(" ");
    if (spoken.includes("result")) {
      part("results").scrollTop = 0;
      this.onReport();
    }
  }

  /** Follows whatever the page says is unfinished, and looks again when the stakes are to change. */
  #settle({ dataset: { changesIn } }) {
    const [shown, other] = ["result", "last-submit"].map((id) => part(id).dataset.events);
    if (other) this.#follow(other);
    if (shown && !part("result").contains(this.#follow(shown))) part("result").replaceChildren(this.#follow(shown));
    clearTimeout(this.#timer);
    const seconds = Math.min(MAX_WAIT_SECONDS, Number(changesIn) + SPREAD_SECONDS * Math.random());
    if (part("result").querySelector("[data-searching]")) this.#awaitTheSearch();
    else if (changesIn) this.#timer = setTimeout(() => document.hidden || this.refresh(), 1000 * seconds);
  }

  /** It waits behind every grade, so the longer it takes, the busier the server is. */
  #awaitTheSearch() {
    const { state } = part("result").dataset;
    this.#searchMs = state === this.#searched ? Math.min(1.3 * this.#searchMs, MAX_SEARCH_MS) : SEARCH_MS;
    this.#searched = state;
    this.#timer = setTimeout(() => document.hidden || this.refresh({ isQuiet: true }), this.#searchMs);
  }

  #follow(events) {
    const onDone = () => {
      this.#live.delete(events);
      this.#isOwed = true;
      this.refresh();
    };
    // The stream does not tell why it broke.
    const onLost = () => fetchPage(location.href).catch((error) => this.#troubled(error));
    if (!this.#live.has(events)) this.#live.set(events, follow(events, { onDone, onLost, onBack: () => this.#recovered() }));
    return this.#live.get(events);
  }

  #troubled(error) {
    const promise = this.#live.size || this.#isOwed ? "The submission is stored, and its result will show here. " : "";
    if (this.#trouble?.message === error.message && this.#trouble.banner.isConnected) return;
    sayFailure(error, promise + this.draft.assurance);
    this.#trouble = { message: error.message, banner: part("message").firstChild };
  }

  #recovered() {
    this.#trouble?.banner.remove();
    this.#trouble = null;
  }
}
