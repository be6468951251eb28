// All text reaches the page as text: it comes from a student's file.

export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === ""));
  return node;
}

export const byId = (id) => document.getElementById(id);
export const code = (text) => el("code", {}, text);
export const quiet = (...children) => el("p", { className: "quiet" }, children);
export const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? code(part) : part));
export const action = (label, onclick, more = {}) => el("button", { type: "button", className: "small", onclick, ...more }, label);

export function choice(label, options, chosen, choose) {
  const items = options.map((text, at) => el("option", { value: at, selected: at === chosen }, text));
  return el("select", { "aria-label": label, onchange: ({ target }) => choose(Number(target.value)) }, items);
}

// A part that is drawn again must not drop the keyboard's focus.
export function keepingFocus(part, draw) {
  const keyOf = (node) => node.dataset.key ?? node.getAttribute("aria-label");
  const hadFocus = part.contains(document.activeElement), key = hadFocus && keyOf(document.activeElement);
  draw();
  if (!hadFocus || part.contains(document.activeElement)) return;
  const same = [...part.querySelectorAll("[aria-label], [data-key]")].find((one) => keyOf(one) === key);
  (same ?? part.closest("[tabindex]"))?.focus({ preventScroll: true });
}
