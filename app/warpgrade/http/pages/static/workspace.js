// A problem's page: run and submit without leaving it, files, tabs, and findings on their lines.
import { CodeField } from "./field.js";
import { follow } from "./live.js";
import { ask, fetchPage, replaceParts, say, sayFailure, smallButton } from "./pages.js";

const MAX_FILE_MIB = 8;
const form = document.getElementById("work");
const result = () => document.getElementById("result");
const field = new CodeField(form.elements.source, form.dataset.problem);
const draftState = () => (field.isKept ? "Your draft is kept in this browser." : "Your code is still in the editor.");
let stopFollowing = () => {};
let isSending = false;

function addressWith(changes) {
  const url = new URL(location.href);
  url.hash = "";
  url.searchParams.delete("starter");
  for (const [name, value] of Object.entries(changes)) url.searchParams.set(name, value);
  return url;
}

function markFindings() {
  field.mark([...result().querySelectorAll("[data-line]")].map(({ dataset }) => ({ ...dataset })));
}

function watch(id) {
  let isCurrent = true;
  let isTroubled = false;
  async function showResult() {
    try {
      const page = await fetchPage(addressWith({ submission: id }));
      if (!isCurrent) return;
      const isStale = page.querySelector("#tab-history[aria-current], #tabs .empty, #tab-leaderboard[aria-current]");
      replaceParts(page, ["result", "standing", ...(isStale ? ["tabs"] : [])]);
      recovered();
      markFindings();
      result().parentElement.scrollTop = 0;
      document.getElementById("spoken").textContent = result().querySelector(".outcome").innerText;
    } catch (error) {
      troubled(error);
      if (isCurrent) setTimeout(showResult, 2000);
    }
  }
  function troubled(error) {
    if (isCurrent && isTroubled !== error.message) {
      sayFailure(error, `The submission is stored, and its result will show here. ${draftState()}`);
    }
    isTroubled = error.message;
  }
  function recovered() {
    if (isTroubled) say();
    isTroubled = false;
  }
  stopFollowing();
  const stop = follow(id, result(), {
    onDone: showResult,
    onBack: recovered,
    onLost: () => ask(addressWith({ submission: id })).catch(troubled), // the stream does not tell why
  });
  stopFollowing = () => {
    isCurrent = false;
    stop();
  };
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  const body = new FormData(form, event.submitter);
  body.delete("file");
  try {
    const { id } = JSON.parse((await ask(form.action, body)).text);
    form.elements.key.value = id; // only now, so that a retry after a lost answer is the same submission
    history.replaceState(null, "", addressWith({ submission: id }));
    say();
    field.mark([]);
    document.getElementById("spoken").textContent = "Sent.";
    watch(id);
    result().scrollIntoView({ block: "nearest" });
  } catch (error) {
    sayFailure(error, error.status ? draftState() : `${draftState()} Sending it again cannot cost a second attempt.`);
  } finally {
    isSending = false;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && !event.target.closest("a")) {
    event.preventDefault();
    form.requestSubmit(form.querySelector(`button[value=${event.shiftKey ? "full" : "sample"}]`));
  }
});

function replaceCode(text, message) {
  const before = field.text;
  field.replace(text);
  say("", `${message} `, smallButton("Undo", () => (field.replace(before), say())));
}

async function load(file) {
  const body = new FormData();
  body.set("csrf", form.elements.csrf.value);
  body.set("file", file);
  try {
    if (file.size > MAX_FILE_MIB * 2 ** 20) throw new Error(`The file is larger than ${MAX_FILE_MIB} MiB.`);
    replaceCode(JSON.parse((await ask("/source", body)).text).text, `${file.name} is in the editor.`);
  } catch (error) {
    sayFailure(error, "The editor is unchanged.");
  }
}

async function loadChosen() {
  const input = form.elements.file;
  if (input.files.length) await load(input.files[0]);
  input.value = "";
}

form.elements.file.addEventListener("change", loadChosen);

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("dropping", kind === "dragover");
    if (kind === "drop") load(event.dataTransfer.files[0]);
  });
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.id === "reset") {
    event.preventDefault();
    replaceCode(form.dataset.starter, "The starter is back.");
  } else if (link.closest("[data-line]")) {
    if (field.goTo(link.closest("[data-line]").dataset)) event.preventDefault();
  } else if (link.closest("#tabs .tabs")) {
    event.preventDefault();
    const url = addressWith({ tab: new URL(link.href).searchParams.get("tab") });
    try {
      replaceParts(await fetchPage(url), ["tabs"]);
      history.replaceState(null, "", url);
    } catch (error) {
      sayFailure(error, draftState());
    }
  }
});

const keys = form.querySelector(".keys");
keys.hidden = false;
for (const key of /Mac|iPad/.test(navigator.platform) ? keys.querySelectorAll("kbd") : []) {
  key.textContent = key.textContent.replace("Ctrl", "⌘");
}
await field.upgrade(true);
if (field.text !== field.served && result().querySelector(".report")) {
  const restore = () => (replaceCode(field.served, "The submitted code is in the editor."), markFindings());
  say("", "The editor has your draft, which differs from the code graded below. ", smallButton("Load that code", restore));
}
if (result().dataset.waiting) watch(result().dataset.waiting);
else markFindings();
loadChosen(); // it may have been chosen before this script arrived
