// Asks the server, says in words why that failed, and swaps parts of the page.

const TIME = new Intl.DateTimeFormat("en-GB", {
  day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short",
});
const PATIENCE_MS = 30_000;

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** Once the user has had an answer, or been told of a conflict, sending the form again is a new decision. */
export function renewFormKeys() {
  for (const input of document.querySelectorAll("[name=form_key]")) input.value = randomName();
}

export function randomName() {
  return crypto.getRandomValues(new Uint32Array(5)).join("-");
}

/** False if storage is blocked or full. */
export function withStorage(use) {
  try {
    use();
    return true;
  } catch {
    return false;
  }
}

export async function ask(url, body, options = {}) {
  let response, text;
  try {
    const headers = { "X-Page-User": document.body.dataset.user };
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(url, { method: body ? "POST" : "GET", body, headers, signal, ...options });
    text = await response.text();
  } catch {
    throw new Refusal("The connection to the server is lost.");
  }
  if (response.ok) return { text, url: response.url };
  if (response.status === 409 && body?.has("form_key")) renewFormKeys();
  if (response.status === 401) throw new Refusal("Your session has ended.", 401);
  const isOurs = response.headers.get("content-type") === "application/problem+json";
  throw new Refusal(isOurs ? JSON.parse(text).detail : `The server answered with error ${response.status}.`, response.status);
}

export async function fetchPage(url) {
  return new DOMParser().parseFromString((await ask(url)).text, "text/html");
}

/** A time that states its zone stays in it, and has the reader's time as its title. */
export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const own = TIME.format(new Date(time.dateTime));
    if (time.dataset.zone) time.title = `${own}, where you are`;
    else time.textContent = own;
  }
}

/** A part with a `data-state` is left alone while that is the same. */
export function replaceParts(page, ids) {
  for (const id of ids) {
    const [old, fresh] = [document, page].map((root) => root.getElementById(id));
    localiseTimes(fresh);
    const [oldKey, ...freshKeys] = [old.querySelector("[name=form_key]"), ...fresh.querySelectorAll("[name=form_key]")];
    if (oldKey) for (const key of freshKeys) key.value = oldKey.value; // a new key alone is no change
    if (old.dataset.state ? old.dataset.state === fresh.dataset.state : old.isEqualNode(fresh)) continue;
    const focusable = (root) => [...root.querySelectorAll("a, button, select, summary, [tabindex]")];
    const focused = focusable(old).indexOf(document.activeElement);
    old.replaceWith(fresh);
    focusable(fresh)[focused]?.focus({ preventScroll: true });
    fresh.dispatchEvent(new Event("replaced", { bubbles: true }));
  }
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** In the page's place for messages. With no text, it clears that. */
export function say(kind, ...parts) {
  const place = document.getElementById("message");
  place.replaceChildren(...(parts.length ? [element("p", `banner ${kind}`, ...parts)] : []));
  if (kind === "error") place.scrollIntoView({ block: "nearest" });
}

export function sayFailure(error, afterword) {
  const signIn = Object.assign(element("a", "", "Sign in again"), { href: document.body.dataset.signIn, target: "_blank" });
  const cause = error.message.split(/`([^`\n]+)`/).map((text, at) => (at % 2 ? element("code", "", text) : text));
  say("error", ...cause, ` ${afterword} `, ...(error.status === 401 ? [signIn, ", then come back to this tab."] : []));
}

export function smallButton(text, onclick) {
  return Object.assign(element("button", "small", text), { type: "button", onclick });
}
