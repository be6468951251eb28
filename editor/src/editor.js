// CodeMirror, behind the few calls that the pages make. Its colours are in the pages' own style sheet.
import { acceptCompletion, autocompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab, isolateHistory } from "@codemirror/commands";
import { python, pythonLanguage } from "@codemirror/lang-python";
import { bracketMatching, HighlightStyle, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { searchKeymap } from "@codemirror/search";
import { EditorView, highlightActiveLine, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { marks, setMarks } from "./marks.js";
import { completeTriton } from "./triton.js";

// The classes are Pygments', so that code looks the same in and out of the editor.
const highlighting = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], class: "k" },
  { tag: tags.string, class: "s" },
  { tag: tags.number, class: "m" },
  { tag: tags.comment, class: "c" },
  { tag: tags.meta, class: "nd" },
  { tag: [tags.function(tags.definition(tags.variableName)), tags.function(tags.propertyName)], class: "nf" },
]);

const forPython = [
  python(),
  pythonLanguage.data.of({ autocomplete: completeTriton }),
  autocompletion({ icons: false }),
  closeBrackets(),
  bracketMatching(),
  indentOnInput(),
  syntaxHighlighting(highlighting),
];

export function createEditor({ parent, text, label, isPython, nonce, onChange }) {
  const view = new EditorView({
    parent,
    doc: text,
    extensions: [
      lineNumbers(),
      history(),
      highlightActiveLine(),
      highlightSpecialChars(),
      indentUnit.of("    "),
      isPython ? forPython : EditorView.lineWrapping,
      marks,
      keymap.of([
        { key: "Tab", run: acceptCompletion },
        indentWithTab,
        ...closeBracketsKeymap,
        ...defaultKeymap.filter(({ key }) => key !== "Mod-Enter"), // the page runs the code with it
        ...historyKeymap,
        ...searchKeymap,
      ]),
      // Escape frees Tab even when it also closes a completion or a selection.
      EditorView.domEventObservers({ keydown: ({ key }, view) => key === "Escape" && view.setTabFocusMode(5000) }),
      EditorView.cspNonce.of(nonce),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
      EditorView.domEventHandlers({ drop: (event) => event.dataTransfer.files.length > 0 }), // the page reads files
      EditorView.updateListener.of((update) => update.docChanged && onChange(update.state.doc.toString())),
    ],
  });
  return {
    replace(insert) {
      const changes = { from: 0, to: view.state.doc.length, insert };
      view.dispatch({ changes, effects: setMarks.of([]), annotations: isolateHistory.of("full") });
    },
    mark(findings) {
      const shown = findings.slice(0, 1).map(({ line }) => view.state.doc.line(line).from);
      const scrolls = shown.map((position) => EditorView.scrollIntoView(position, { yMargin: 80 }));
      view.dispatch({ effects: [setMarks.of(findings), ...scrolls] });
    },
    focus(anchor) {
      view.dispatch({ selection: { anchor } });
      view.focus();
    },
    goTo(line) {
      const { from, text } = view.state.doc.line(line);
      view.dispatch({ selection: { anchor: from + text.length - text.trimStart().length }, scrollIntoView: true });
      view.focus();
    },
  };
}
