// Completion after `tl.`. A test holds the names to the installed Triton's.
import { ifNotIn } from "@codemirror/autocomplete";
import names from "./triton.json";

const options = Object.entries(names).map(([label, [detail, info]]) => ({ label, detail, info }));

export const completeTriton = ifNotIn(["Comment", "String", "FormatString"], (context) => {
  const typed = context.matchBefore(/\btl\.\w*/);
  return typed && { from: typed.from + "tl.".length, options, validFor: /^\w*$/ };
});
