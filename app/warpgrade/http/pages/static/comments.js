// Comments on lines. They are sent without leaving the page, which may hold a mark that is not saved yet.
import { ask, renewFormKeys, replaceParts } from "./pages.js";

const formOf = (node) => node.closest(".annotated")?.querySelector(".commenting");
const chosenLine = () => document.querySelector(".line.chosen");

function choose(line) {
  chosenLine()?.classList.remove("chosen");
  line.classList.add("chosen");
  const { elements } = formOf(line);
  if (elements.replaces.value) elements.replaces.value = elements.comment.value = "";
  elements.line.value = line.dataset.number;
  if (elements.path) elements.path.value = line.closest(".listing").dataset.path;
}

function lineOf(form) {
  const { path, line } = form.elements;
  const listings = [...form.closest(".annotated").querySelectorAll(".listing")];
  return listings.find(({ dataset }) => !path || dataset.path === path.value)?.querySelectorAll(".line")[line.value - 1];
}

function show(line) {
  choose(line);
  line.closest(".listing").focus({ preventScroll: true });
  line.scrollIntoView({ block: "nearest" });
}

export function move(step) {
  const lines = [...document.querySelectorAll(".annotated .line")];
  const line = lines[Math.max(0, lines.indexOf(chosenLine()) + step)];
  if (line) show(line);
}

export function startComment() {
  if (chosenLine()) formOf(chosenLine()).elements.comment.focus();
  else document.querySelector(".commenting")?.elements.line.focus();
}

document.addEventListener("click", ({ target }) => {
  const form = formOf(target);
  if (!form) return;
  if (target.matches(".rewords")) {
    const comment = target.closest(".comment");
    choose(comment.closest(".listing").querySelectorAll(".line")[comment.dataset.line - 1]);
    form.elements.replaces.value = comment.dataset.id;
    form.elements.comment.value = comment.querySelector(".typed").dataset.text;
    startComment();
  } else if (target.closest(".line") && getSelection().isCollapsed) {
    choose(target.closest(".line"));
    startComment();
  }
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!target.matches("textarea")) return;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form.querySelector("button").click();
  if (key === "Escape") target.blur();
});

// On the window, so that a removal has been confirmed by now.
addEventListener("submit", async (event) => {
  const [sent, form] = [event.target, formOf(event.target)];
  if (!form || event.defaultPrevented) return;
  event.preventDefault();
  const alert = form.querySelector("[role=alert]");
  try {
    const { text } = await ask(sent.action, new FormData(sent, event.submitter));
    const page = new DOMParser().parseFromString(text, "text/html");
    const { id } = form.closest(".annotated").firstElementChild;
    if (page.getElementById(id)) replaceParts(page, [id]); // unless another attempt counts by now
    renewFormKeys();
    alert.hidden = true;
    if (sent !== form) return;
    form.elements.replaces.value = form.elements.comment.value = "";
    if (lineOf(form)) show(lineOf(form));
  } catch (error) {
    if (error.status === 409) form.elements.replaces.value = ""; // so that the words can be sent as a new comment
    Object.assign(alert, { textContent: error.message, hidden: false });
  }
});

for (const part of document.querySelectorAll(".annotated")) part.classList.add("scripted");
