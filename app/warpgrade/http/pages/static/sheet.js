// Marking from the keyboard.
import { move, startComment } from "./comments.js";

const form = document.getElementById("marking");
const typed = (selector) => [...document.querySelectorAll(selector)].some((one) => one.value !== one.defaultValue);
const MARK = "#marking :is([inputmode=decimal], textarea)";
let isSaving = false;

function toMark() {
  const field = document.querySelector(MARK);
  field?.focus({ preventScroll: true });
  field?.select();
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  c: startComment,
  m: toMark,
  w: () => document.getElementById("write-up")?.click(),
  s: () => form?.querySelector("[value=skip]").click(),
};

document.addEventListener("keydown", (event) => {
  // A score takes no letters, so they are free there.
  const takesLetters = event.target.matches("textarea, select, input:not([type=number], [inputmode=decimal])");
  if (takesLetters || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});

form?.addEventListener("submit", ({ submitter }) => (isSaving = submitter?.value !== "skip"));
addEventListener("beforeunload", (event) => {
  if (typed(".commenting textarea") || (typed(MARK) && !isSaving)) event.preventDefault();
  isSaving = false;
});

if (form) document.getElementById("keys").hidden = false;
toMark();
