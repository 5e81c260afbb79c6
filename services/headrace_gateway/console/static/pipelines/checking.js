/** Has the server check a script while it is typed. */

import { api } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { plural } from "../lib/format.js";

const PAUSE_MS = 400;
const PLACED = /^Line (\d+), column (\d+): (.*)$/s;

/** `{line, column, cause}`. A refusal that is about no one place has only a `cause`. */
export function faultOf(message) {
  const [, line, column, cause = message] = PLACED.exec(message) ?? [];
  return line ? { line: +line, column: +column, cause } : { cause };
}

/**
 * Gives `{graph}`, `{fault}` or `{error}` for just this text, and `{}` until that is known.
 * Planning may log in to a source, so it waits while a string, such as a host or a password, is half typed.
 */
export function useCheck({ text, inString }) {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = inString ? undefined : setTimeout(setSettled, PAUSE_MS, text);
    return () => clearTimeout(timer);
  }, [text, inString]);

  async function check(signal) {
    const { graph, errors } = await api.post("/pipelines/validate_query", { query: settled }, { signal });
    return graph ? { graph } : { fault: faultOf(errors[0]) };
  }
  const { data, error } = useLoad(settled.trim() && check, [settled]);
  return settled === text ? { ...data, error } : {};
}

/** The line under the editor. */
export function Verdict({ draft, check: { graph, fault, error }, onGoTo }) {
  if (fault) {
    const place = `Line ${fault.line}, column ${fault.column}`;
    return html`
      ${fault.line && html`<button class="small" onClick=${() => onGoTo(fault)}>${place}</button>`}
      <span class="toned bad">${fault.cause}</span>
    `;
  }
  if (error) return html`<span class="toned warn">Not checked. ${error.message}</span>`;
  if (graph)
    return html`<span class="toned good">Valid, with ${plural(graph.nodes.length, "operator")}.</span>`;
  if (!draft.text.trim()) return "The script is checked as you type.";
  return draft.inString ? "Will be checked when the cursor leaves the string." : "Checking…";
}
