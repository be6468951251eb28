// Findings on their lines. A mark follows its line through edits, and goes once that line is changed.
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, WidgetType } from "@codemirror/view";

export const setMarks = StateEffect.define();

class Message extends WidgetType {
  constructor({ severity, message }) {
    super();
    Object.assign(this, { severity, message });
  }

  eq({ severity, message }) {
    return severity === this.severity && message === this.message;
  }

  toDOM() {
    const element = document.createElement("div");
    element.className = `line-message ${this.severity}`;
    for (const [at, text] of this.message.split(/`([^`\n]+)`/).entries()) {
      element.append(at % 2 ? Object.assign(document.createElement("code"), { textContent: text }) : text);
    }
    return element;
  }
}

function followed(finding, { changes, state }) {
  const line = state.doc.lineAt(changes.mapPos(finding.from, 1));
  return line.text === finding.text ? { ...finding, from: line.from } : [];
}

function decorations({ from, ...finding }, doc) {
  const { to } = doc.lineAt(from);
  // The message goes before the next line. After its own, it would hold the line break, which CodeMirror then
  // overlooks when it reads typed text back from the page.
  const [position, side] = to < doc.length ? [to + 1, -1] : [to, 1];
  return [
    Decoration.line({ class: `marked ${finding.severity}` }).range(from),
    Decoration.widget({ widget: new Message(finding), block: true, side }).range(position),
  ];
}

export const marks = StateField.define({
  create: () => [],
  update(findings, transaction) {
    const given = transaction.effects.find((effect) => effect.is(setMarks));
    if (!given) return transaction.docChanged ? findings.flatMap((one) => followed(one, transaction)) : findings;
    return given.value.map(({ line, severity, message }) => {
      const { from, text } = transaction.state.doc.line(line);
      return { from, text, severity, message };
    });
  },
  provide: (field) =>
    EditorView.decorations.compute([field], (state) => {
      return Decoration.set(state.field(field).flatMap((one) => decorations(one, state.doc)), true);
    }),
});
