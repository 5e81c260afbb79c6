/** The one place from which pages import Preact, its hooks and htm's `html` tag. */

export { html } from "../vendor/htm-preact.js";
export { Fragment, render } from "../vendor/preact.js";
export * from "../vendor/preact-hooks.js";
