// A problem's page: run and submit without leaving it, drafts, files, tabs, and findings on their lines.
import { Draft } from "./draft.js";
import { CodeField } from "./field.js";
import { chosen, dropped, inEditor, textOf } from "./files.js";
import { ask, fetchPage, renewFormKeys, say, sayFailure, smallButton } from "./pages.js";
import { Results, setAddress } from "./results.js";

const part = (id) => document.getElementById(id);
const form = part("work");
const draft = new Draft(form, showDraft);
const field = new CodeField(form.elements.source, () => draft.typed(field.text));
setAddress();
const results = new Results(draft, markFindings);
const sending = new Set();
let undo = null;
form.elements.file.multiple = true;

function showDraft() {
  part("saving").textContent = draft.state;
  part("saving").className = draft.hasFailed ? "caution" : "";
  part("newer").hidden = !draft.newer;
}

function markFindings() {
  field.mark([...part("result").querySelectorAll("[data-line]")].map(({ dataset }) => inEditor(dataset, field.text)));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new FormData(form, event.submitter);
  const mode = body.get("mode");
  if (sending.has(mode)) return;
  sending.add(mode);
  body.delete("file");
  draft.save();
  try {
    const { id, events, notice } = JSON.parse((await ask(form.action, body)).text);
    renewFormKeys();
    if (notice) say("", notice);
    else say();
    field.mark([]);
    part("spoken").textContent = "Sent.";
    results.watch(id, events, { mayHoldAttempt: mode === "full" && body.get("assignment") });
    part("result").scrollIntoView({ block: "nearest" });
  } catch (error) {
    const promise = error.status || mode !== "full" ? "" : " Sending the same code again cannot cost a second attempt.";
    sayFailure(error, draft.assurance + promise);
    if ([403, 404, 409].includes(error.status)) await results.refresh({ isQuiet: true });
  } finally {
    sending.delete(mode);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && !event.target.closest("a")) {
    event.preventDefault();
    form.querySelector(`button[value=${event.shiftKey ? "full" : "sample"}]`)?.click();
  }
});

function setCode(text) {
  draft.beginStretch();
  field.replace(text);
  draft.beginStretch();
  draft.save();
  markFindings();
}

/** Doing it a second time leaves Undo as it was. */
function replaceCode(text, message) {
  if (text !== field.text) {
    undo = { from: text, to: field.text };
    setCode(text);
  }
  const { from, to } = undo ?? {};
  say("", `${message} `, ...(from === text ? [smallButton("Undo", () => (setCode(to), say()))] : []));
}

async function loadFiles(gathering) {
  try {
    const files = await gathering;
    const loaded = files.length > 1 ? `${files.length} files are` : `${files[0]?.file.name} is`;
    replaceCode(await textOf(files, form), `${loaded} in the editor.`);
  } catch (error) {
    sayFailure(error, "The editor is unchanged.");
  }
}

async function loadChosen() {
  const input = form.elements.file;
  if (input.files.length) await loadFiles(chosen(input.files));
  input.value = "";
}

/** Takes the code that the link's page would have in its editor. */
async function loadLinked(link) {
  try {
    const { source, draft_version } = (await fetchPage(link.href)).getElementById("work").elements;
    await draft.save();
    if (draft.newer) await draft.standOn(draft_version.value);
    replaceCode(source.value, link.dataset.loads);
    await draft.save();
    results.refresh();
  } catch (error) {
    sayFailure(error, "The editor is unchanged.");
  }
}

/** The page's first message compared the graded code with a draft that has been replaced since. */
async function renewMessage() {
  const shown = part("message").firstChild;
  const page = await fetchPage(location.href).catch(() => null);
  if (page && part("message").firstChild === shown) part("message").replaceChildren(...page.getElementById("message").childNodes);
}

form.addEventListener("change", ({ target }) => {
  if (target.name === "file") loadChosen();
  if (target.name !== "assignment") return;
  part("stakes").dataset.stated = target.selectedOptions[0].text;
  setAddress({ assignment: target.value });
  results.refresh();
});

part("keep").addEventListener("click", async () => {
  await draft.standOn(draft.newer);
  draft.typed(field.text);
  await draft.save();
  say("", "This is your draft now. The other one is under Drafts.");
  results.refresh();
});

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("dropping", kind === "dragover");
    if (kind === "drop") loadFiles(dropped(event.dataTransfer));
  });
}

document.addEventListener("click", async (event) => {
  // By its second click, the button may already offer something else.
  if (event.detail > 1 && event.target.closest("button[name=mode]")) return event.preventDefault();
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.closest("[data-line]")) {
    if (field.goTo(inEditor(link.closest("[data-line]").dataset, field.text))) event.preventDefault();
    return;
  }
  if (!link.matches("#reset, [data-loads], [data-shows], #tabs .tabs a")) return;
  event.preventDefault();
  if (link.id === "reset") return replaceCode(form.dataset.starter, "The starter is back.");
  if (link.dataset.loads) return loadLinked(link);
  const tab = new URL(link.href).searchParams.get("tab");
  setAddress(tab ? { tab } : { submission: link.dataset.shows });
  if (tab === "drafts") await draft.save();
  results.refresh();
});

const keys = form.querySelector(".keys");
keys.hidden = false;
for (const key of /Mac|iPad/.test(navigator.platform) ? keys.querySelectorAll("kbd") : []) {
  key.textContent = key.textContent.replace("Ctrl", "⌘");
}
const recovered = await draft.recover();
if (field.text !== field.served) draft.typed(field.text); // typed before this script arrived
else if (recovered) {
  draft.base = recovered.version;
  if ("showsDraft" in form.dataset) form.elements.source.value = recovered.text;
}
await field.upgrade(true);
markFindings();
loadChosen(); // it may have been chosen before this script arrived
if (recovered && "showsDraft" in form.dataset) renewMessage();
