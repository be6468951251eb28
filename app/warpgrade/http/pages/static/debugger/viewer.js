// The debugger's three panes, over one run.
import { byId, code, el, fill, withCode } from "./dom.js";
import { count } from "./numbers.js";
import { forgetColours } from "./paint.js";
import { ProgramPane, showPrints, sourceLines } from "./program_pane.js";
import { State } from "./state.js";
import { outcomeOf, TensorsPane } from "./tensors_pane.js";
import { ValuesPane } from "./values_pane.js";

function showCase(run) {
  const given = Object.entries({ ...run.shape, ...run.scalars }).map(([name, value]) => [code(`${name}=${value}`), " "]);
  const config = run.inside?.configs[run.inside.config];
  fill(byId("case"), run.is_own ? "Your own case " : ["The case ", el("strong", {}, run.case), " "], given, `on ${run.inputs}`,
    config && [`, with config ${run.inside.config + 1} of ${run.inside.configs.length}, `, code(config)]);
}

function showFindings(run, lines) {
  const outputs = run.inside?.tensors.filter((one) => one.role === "output") ?? [], skipped = run.inside?.walks[0]?.skipped;
  const tone = outputs.some((one) => one.wrong + one.unwritten) ? "error" : run.is_right ? "success" : "note";
  const alike = new Map();
  for (const finding of run.findings) alike.set(finding.code, [...(alike.get(finding.code) ?? []), finding]);
  // Beside a fault, values that happen to be right are no news.
  const outcome = (tone !== "note" || skipped) && outputs.map(outcomeOf).join(" ");
  fill(byId("findings"),
    [...alike.values()].map(([{ severity, message, file, line, hint }, ...others]) => el("p", { className: `banner ${severity}` },
      line && el("strong", {}, `${file ? `${file}, line` : "Line"} ${line}: `), withCode(message), !run.inside && hint && [" ", withCode(hint)],
      others.length > 0 && ` See also ${others.map((one) => `line ${one.line}`).join(" and ")}.`)),
    outcome && el("p", { className: `banner ${tone}`, id: "outcome" }, run.inside.ran_to_the_end ? "" : "The run ended early. ", outcome,
      skipped ? ` This program is long, so ${count(skipped)} of its steps are not kept.` : ""));
  for (const { file, line, severity } of run.findings) {
    lines.get(run.files.find((one) => one.path === (file ?? ""))?.lines_before + line)?.classList.add("marked", severity);
  }
}

// At a breakpoint, at an access out of bounds, where the run ended, or else at the chosen element's store.
function firstStep(state, walk) {
  const { breakpoints } = state.run;
  const step = [(stop) => breakpoints.includes(stop.line), (stop) => stop.transfers.some((one) => one.outside)]
    .map((isIt) => walk.stops.findIndex(isIt)).find((at) => at >= 0);
  return step ?? (walk.is_finished && state.element?.walk === walk ? state.element.store?.stop : null) ?? walk.stops.length;
}

export function open(run, ask = null) {
  const { inside } = run, lines = sourceLines(run);
  showCase(run);
  showFindings(run, lines);
  showPrints(run);
  byId("panes").hidden = false;
  byId("tensors").hidden = !inside;
  for (const id of ["stepper", "values"]) byId(id).hidden = !inside?.walks.length;
  if (!inside) return;
  const state = new State(run, ask), tensors = new TensorsPane(state), values = new ValuesPane(state), [walk] = inside.walks;
  new ProgramPane(state, lines);
  const [at, index] = inside.element ?? [0, inside.tensors[0].corner];
  tensors.show(inside.tensors[at], index);
  if (walk) state.goTo(firstStep(state, walk), walk);

  function redraw() {
    forgetColours();
    values.forget();
    if (state.element) tensors.show();
    values.draw();
  }
  let width = innerWidth;
  addEventListener("resize", () => width !== (width = innerWidth) && redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
