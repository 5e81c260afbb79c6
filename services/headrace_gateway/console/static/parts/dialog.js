/** Modal dialogs. The browser keeps the focus inside them, closes them on Escape and gives the focus back. */

import { html, useId, useLayoutEffect, useRef } from "../lib/preact.js";
import { shared, useShared } from "../lib/shared.js";

/**
 * Open for as long as it is rendered. It is a form, which a button in `actions` submits.
 * `outcome` stands by the buttons, where it shows however long the form is.
 */
export function Dialog({ title, outcome, actions, wide, onClose, onSubmit, children }) {
  const dialog = useRef();
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => element.close();
  }, []);
  function submit(event) {
    event.preventDefault();
    onSubmit?.();
  }
  return html`
    <dialog ref=${dialog} class=${wide ? "wide" : ""} aria-labelledby=${id} onCancel=${onClose}>
      <form onSubmit=${submit}>
        <h2 id=${id}>${title}</h2>
        <div class="stack">${children}</div>
        <footer class="row">
          ${outcome}
          <button type="button" onClick=${onClose}>Cancel</button>
          ${actions}
        </footer>
      </form>
    </dialog>
  `;
}

const question = shared(null);

/**
 * Asks before something that is hard to undo. `action` labels the button that agrees.
 * @param {{title: string, text: any, action: string}} asked
 * @returns {Promise<boolean>}
 */
export function confirm(asked) {
  return new Promise((resolve) => question.set({ ...asked, resolve }));
}

function answer(agreed) {
  question.get()?.resolve(agreed);
  question.set(null);
}

// A question must not outlast the page that asked it.
addEventListener("hashchange", () => answer(false));

export function Confirmation() {
  const asked = useShared(question);
  useLayoutEffect(() => () => answer(false), []); // Nor the session.
  if (!asked) return null;
  return html`
    <${Dialog}
      title=${asked.title}
      actions=${html`<button class="danger">${asked.action}</button>`}
      onClose=${() => answer(false)}
      onSubmit=${() => answer(true)}
    >
      <p>${asked.text}</p>
    <//>
  `;
}
