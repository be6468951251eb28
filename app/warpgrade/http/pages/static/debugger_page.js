// The debugger on a server: asks for a run, waits for it, and opens it.
import { open } from "./debugger/viewer.js";
import { ask, element, renewFormKeys } from "./pages.js";

const form = document.getElementById("ask"), waiting = document.getElementById("waiting");
const typed = JSON.parse(form.dataset.typed);
const PATIENCE_MS = 3000;

function say(part, tone, text) {
  if (part.textContent !== text) part.replaceChildren(element("p", `banner ${tone}`, text));
}

// Gives the address of the run's page.
async function start(body) {
  renewFormKeys();
  body.set("form_key", form.elements.form_key.value);
  return (await ask(form.action, body)).url;
}

// The run on this page, with other choices. What is typed in the form and not yet sent has no part in it.
function sameWith(choices) {
  const body = new FormData();
  for (const name of ["csrf", "form_user"]) body.set(name, form.elements[name].value);
  for (const [name, value] of Object.entries({ ...typed, ...choices })) body.set(name, value);
  return body;
}

async function goTo(body, part) {
  try {
    location.assign(await start(body));
  } catch (error) {
    say(part, "error", error.message);
  }
}

async function resultOf(id) {
  for (const began = Date.now(); ; ) {
    const { text } = await ask(`${form.action}/${id}`), waited = Date.now() - began;
    if (text) return JSON.parse(text);
    if (waited > PATIENCE_MS) say(waiting, "note", "Still running your file. Grades go first, so this can take a while when many are waiting.");
    await new Promise((resolve) => setTimeout(resolve, Math.min(3000, 80 + waited / 10)));
  }
}

async function load() {
  say(waiting, "note", "Running your file…");
  if (!form.dataset.run) history.replaceState(null, "", await start(sameWith({})));
  const run = await resultOf(new URL(location).searchParams.get("run")), { draw, configs = [], config } = run.inside ?? {};
  waiting.replaceChildren();
  form.elements.config.append(...configs.map((text, at) => new Option(text, at + 1, false, typed.config === String(at + 1))));
  document.getElementById("configs").hidden = !configs.length;
  open(run, (choices) => goTo(sameWith({ draw, config: config + 1, element: "", launch: "", program: "", ...choices }), waiting));
}

// A shape that stayed from the last run would override the case, and contradict the tensors.
for (const name of ["case", "tensors"]) {
  form.elements[name].addEventListener("input", () => {
    if (form.elements.shape.value === form.elements.shape.defaultValue) form.elements.shape.value = "";
  });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  goTo(new FormData(form), document.getElementById("refusal"));
});
if (!("isRefused" in form.dataset)) load().catch((error) => say(waiting, "error", error.message));
