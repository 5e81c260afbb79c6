/** The editor's looks. The page's style sheets do not reach into its shadow root, but their variables do. */

import { EditorView, HighlightStyle, syntaxHighlighting, tags } from "../vendor/codemirror.js";

const tint = (color, percent) => `color-mix(in srgb, var(${color}) ${percent}%, transparent)`;

const boxes = EditorView.theme({
  "&": { height: "100%", fontSize: "13px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-line": { padding: "0 16px 0 8px" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-gutters": { paddingLeft: "8px", border: "none", background: "var(--surface)", color: "var(--muted)" },
  ".cm-activeLine": { background: "none" },
  "&.cm-focused .cm-activeLine": { background: tint("--muted", 7) },
  "&.cm-focused .cm-matchingBracket": { background: tint("--accent", 22) },
  ".cm-lintRange-error": {
    padding: "0",
    background: tint("--bad", 14),
    textDecoration: "underline wavy var(--bad)",
    textDecorationSkipInk: "none",
    textUnderlineOffset: "3px",
  },
  ".cm-lint-marker": { width: "8px", height: "8px", margin: "4px 2px" },
  ".cm-lint-marker-error": { content: "normal", borderRadius: "50%", background: "var(--bad)" },
  ".cm-tooltip": {
    maxWidth: "min(520px, 90vw)",
    overflow: "hidden",
    border: "1px solid var(--edge)",
    borderRadius: "6px",
    background: "var(--surface)",
  },
  ".cm-tooltip .cm-tooltip-section": { border: "none" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 10px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--on-accent)",
  },
  ".cm-diagnostic": { padding: "6px 10px" },
  ".cm-diagnostic-error": { borderLeft: "3px solid var(--bad)" },
});

const words = HighlightStyle.define([
  { tag: [tags.keyword, tags.null, tags.bool], color: "var(--second)" },
  { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.special(tags.string), color: "var(--text)" }, // A name in quotes.
  { tag: tags.number, color: "var(--warn)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

export const theme = [boxes, syntaxHighlighting(words)];
