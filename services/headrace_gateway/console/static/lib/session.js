/** The API key. It lasts as long as the tab, unless the user asks to stay signed in. */

import { shared } from "./shared.js";

const ITEM = "headrace.key";

export const apiKey = shared(sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM));
export let signOutCause;

export function signIn(key, remember = false) {
  (remember ? localStorage : sessionStorage).setItem(ITEM, key);
  signOutCause = undefined;
  apiKey.set(key);
}

export function signOut(cause) {
  sessionStorage.clear(); // A draft of SQL may hold passwords too.
  localStorage.removeItem(ITEM);
  signOutCause = cause;
  apiKey.set(null);
}

// Signing out of this device signs its other tabs out too.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === ITEM && !newValue && oldValue === apiKey.get()) signOut();
});

/** Signs in from `#key=…`, and takes the key out of the address and the tab's history. */
export function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return;
  // In a link that was typed, a plus sign is the key's own and not a space.
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  history.replaceState(null, "", "#/");
  if (key) signIn(key);
}
