/** CodeMirror, set up for Headrace's SQL. It knows nothing of the API. */

import { html, useLayoutEffect, useRef } from "../lib/preact.js";
import * as cm from "../vendor/codemirror.js";
import { theme } from "./sql-theme.js";

const dialect = cm.SQLDialect.define({
  identifierQuotes: '"`',
  keywords: `all always and as between by case cast create cross distinct else end filter for from full
    generated group having in inner insert interval into is join key left like metadata not on or order
    outer over partition primary right select set stored table then union view watermark when where with`,
  types: `array bigint boolean bytea char date decimal double float int json real smallint string struct
    text timestamp tinyint unsigned varchar`,
  builtin: "avg coalesce count hop max min rank row_number row_time session sum tumble unnest",
});

// What a fault underlines: a quoted text, a word, or else one character.
const TOKEN = /^(?:'[^']*'|"[^"]*"|`[^`]*`|[\p{L}\p{N}_]+|.)?/u;

/** `text` is what it starts with. `control` is a ref, which gets the `Editor`. */
export function SqlEditor({ control, ...settings }) {
  const host = useRef();
  const latest = useRef();
  latest.current = settings;
  useLayoutEffect(() => {
    const editor = new Editor(host.current, {
      ...settings,
      onChange: (draft) => latest.current.onChange(draft),
      onRun: () => latest.current.onRun(),
    });
    if (control) control.current = editor;
    return () => editor.destroy();
  }, []);
  return html`<div ref=${host} class="sql ${settings.readOnly ? "read-only" : ""}"></div>`;
}

class Editor {
  #view;
  #language = new cm.Compartment();

  /** `onChange` gets `{text, inString}` after each edit or move. `onRun` is for Ctrl-Enter. */
  constructor(host, { text, readOnly = false, onChange, onRun }) {
    // In a shadow root CodeMirror adopts a style sheet. Elsewhere it adds one, which the policy refuses.
    const root = host.attachShadow({ mode: "open" });
    const label = cm.EditorView.contentAttributes.of({ "aria-label": "SQL" });
    const shared = [
      theme,
      label,
      cm.EditorView.lineWrapping,
      cm.lineNumbers(),
      this.#language.of(cm.sql({ dialect })),
    ];
    const own = readOnly ? cm.EditorState.readOnly.of(true) : editing(onChange, onRun);
    this.#view = new cm.EditorView({ root, parent: root, doc: text, extensions: [shared, own] });
  }

  /** Offers these for completion: `{table: [column, …]}`. */
  know(schema) {
    const language = cm.sql({ dialect, schema, upperCaseKeywords: true });
    this.#view.dispatch({ effects: this.#language.reconfigure(language) });
  }

  /** Underlines a fault, or with null removes the mark. */
  mark(fault) {
    const marks = fault?.line ? [{ ...this.#range(fault), severity: "error", message: fault.cause }] : [];
    this.#view.dispatch(cm.setDiagnostics(this.#view.state, marks));
  }

  goTo(fault) {
    this.#edit({ selection: { anchor: this.#range(fault).from } });
  }

  get text() {
    return this.#view.state.doc.toString();
  }

  insert(text) {
    this.#edit(this.#view.state.replaceSelection(text));
  }

  /** Can be undone, like any edit. */
  replace(text) {
    const changes = { from: 0, to: this.#view.state.doc.length, insert: text };
    this.#edit({ changes, selection: { anchor: text.length }, annotations: cm.isolateHistory.of("full") });
  }

  destroy() {
    this.#view.destroy();
  }

  #edit(change) {
    this.#view.dispatch({ ...change, scrollIntoView: true });
    this.#view.focus();
  }

  #range({ line: number, column }) {
    const { doc } = this.#view.state;
    const line = doc.line(Math.min(number, doc.lines));
    // The server counts characters, and JavaScript halves of them.
    const offset = [...line.text].slice(0, column - 1).join("").length;
    const from = line.from + offset;
    return { from, to: from + TOKEN.exec(line.text.slice(offset))[0].length };
  }
}

function editing(onChange, onRun) {
  const run = { key: "Mod-Enter", run: () => (onRun(), true) };
  return [
    cm.EditorView.domEventHandlers({ beforeinput: typeOver }),
    cm.history(),
    cm.lintGutter(),
    cm.highlightActiveLine(),
    cm.highlightSpecialChars(),
    cm.bracketMatching(),
    cm.closeBrackets(),
    cm.autocompletion({ icons: false }),
    dialect.language.data.of({ autocomplete: cm.completeAnyWord }),
    cm.placeholder("Write SQL here, or choose an example."),
    // Tab is left to the browser, so that the keyboard can leave the editor.
    cm.keymap.of([run, ...cm.closeBracketsKeymap, ...cm.defaultKeymap, ...cm.historyKeymap]),
    cm.EditorView.updateListener.of(({ docChanged, selectionSet, state }) => {
      if (docChanged || selectionSet) onChange({ text: state.doc.toString(), inString: inString(state) });
    }),
  ];
}

/** Left to do this itself, Chromium keeps the old text's colour in an inline style, against the policy. */
function typeOver({ inputType, data }, view) {
  const { from, to } = view.state.selection.main;
  if (inputType !== "insertText" || from === to || !data) return false;
  // A bracket or a quote goes around the selection.
  if (!view.state.facet(cm.EditorView.inputHandler).some((handle) => handle(view, from, to, data))) {
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  }
  return true;
}

function inString(state) {
  return cm.syntaxTree(state).resolveInner(state.selection.main.head, 0).name === "String";
}
