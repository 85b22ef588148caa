import type { CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { javascript, javascriptLanguage } from "@codemirror/lang-javascript";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { type ChangeSet, EditorState, type Extension } from "@codemirror/state";
import { keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { basicSetup, EditorView } from "codemirror";
import type { SourcePosition } from "../../runtime/errors.ts";
import type { Failure, Members } from "../protocol.ts";

const TOKEN_CLASSES = HighlightStyle.define([
  { tag: tags.comment, class: "comment" },
  { tag: tags.string, class: "string" },
  { tag: [tags.keyword, tags.bool], class: "keyword" },
  {
    tag: [
      tags.function(tags.variableName),
      tags.function(tags.propertyName),
      tags.function(tags.definition(tags.variableName)),
    ],
    class: "call",
  },
  { tag: tags.typeName, class: "type" },
  { tag: tags.number, class: "number" },
]);

// CodeMirror's flag is only advice to its commands, so the filter makes sure.
const READ_ONLY = [EditorState.readOnly.of(true), EditorState.changeFilter.of(() => false)];

interface EditorEvents {
  /** `replacedAll` says that nothing of the earlier text is left. */
  edited(source: string, replacedAll: boolean): void;
  /** The cursor is on `line`. */
  moved(line: number): void;
  run(): void;
}

function replacesAll(changes: ChangeSet): boolean {
  let kept = 0;
  changes.iterGaps((_from, _to, length) => {
    kept += length;
  });
  return kept === 0;
}

/** The source, in CodeMirror. Tab is left to move the focus. */
export class Editor {
  /** What to offer after a dot. */
  members: Members = {};
  readonly #view: EditorView;
  readonly #extensions: Extension;

  constructor(parent: HTMLElement, source: string, events: EditorEvents) {
    this.#extensions = [
      keymap.of([
        {
          key: "Mod-Enter",
          run: () => {
            events.run();
            return true;
          },
        },
      ]),
      basicSetup,
      EditorView.lineWrapping,
      javascript({ typescript: true }),
      javascriptLanguage.data.of({ autocomplete: (context: CompletionContext) => this.#complete(context) }),
      syntaxHighlighting(TOKEN_CLASSES),
      EditorView.contentAttributes.of({ "aria-label": "TypeScript source" }),
      EditorView.updateListener.of(({ docChanged, changes, selectionSet, state }) => {
        if (docChanged) events.edited(state.doc.toString(), replacesAll(changes));
        if (selectionSet) events.moved(state.doc.lineAt(state.selection.main.head).number);
      }),
    ];
    this.#view = new EditorView({ parent, doc: source, extensions: this.#extensions });
  }

  get source(): string {
    return this.#view.state.doc.toString();
  }

  /** Shows another source. The history starts anew, or Undo would write the last source over this one. */
  open(source: string, { readOnly = false } = {}): void {
    const extensions = readOnly ? [this.#extensions, READ_ONLY] : this.#extensions;
    this.#view.setState(EditorState.create({ doc: source, extensions }));
  }

  /** Underlines the place of `failure`, and no other. */
  mark(failure?: Failure): void {
    const found = failure?.position && { ...this.#rangeAt(failure.position), message: failure.message };
    this.#view.dispatch(setDiagnostics(this.#view.state, found ? [{ ...found, severity: "error" }] : []));
  }

  goTo(position: SourcePosition): void {
    this.#view.dispatch({ selection: { anchor: this.#rangeAt(position).from }, scrollIntoView: true });
    this.#view.focus();
  }

  #rangeAt({ line, column }: SourcePosition): { from: number; to: number } {
    const { state } = this.#view;
    const { from, to } = state.doc.line(Math.min(Math.max(line, 1), state.doc.lines));
    const start = Math.max(Math.min(from + column - 1, to - 1), from);
    const word = state.wordAt(start);
    return word ? { from: word.from, to: word.to } : { from: start, to };
  }

  #complete(context: CompletionContext): CompletionResult | null {
    const match = context.matchBefore(/(?:[A-Za-z_$][\w$]*|[)\]])\.\w*/);
    if (!match) return null;
    const lineStart = context.state.doc.lineAt(match.from).from;
    const isInComment = context.state.sliceDoc(lineStart, match.from).includes("//");
    if (isInComment) return null;
    const [owner] = match.text.split(".");
    // Nothing here knows types, so any name but a namespace or a global is assumed to be a tensor.
    if (owner in globalThis) return null;
    const names = this.members[Object.hasOwn(this.members, owner) ? owner : ""] ?? [];
    return { from: match.from + owner.length + 1, options: names.map((label) => ({ label })), validFor: /^\w*$/ };
  }
}
