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
    element.textContent = this.message;
    return element;
  }
}

function followed(finding, { changes, state }) {
  const line = state.doc.lineAt(changes.mapPos(finding.from, 1));
  return line.text === finding.text ? { ...finding, from: line.from, to: line.to } : [];
}

function decorations({ from, to, ...finding }) {
  return [
    Decoration.line({ class: `marked ${finding.severity}` }).range(from),
    Decoration.widget({ widget: new Message(finding), block: true, side: 1 }).range(to),
  ];
}

export const marks = StateField.define({
  create: () => [],
  update(findings, transaction) {
    const given = transaction.effects.find((effect) => effect.is(setMarks));
    if (!given) return transaction.docChanged ? findings.flatMap((one) => followed(one, transaction)) : findings;
    return given.value.map(({ line, severity, message }) => {
      const { from, to, text } = transaction.state.doc.line(line);
      return { from, to, text, severity, message };
    });
  },
  provide: (field) => EditorView.decorations.from(field, (found) => Decoration.set(found.flatMap(decorations), true)),
});
