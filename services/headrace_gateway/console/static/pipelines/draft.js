/** The script in the editor. It lasts as long as the tab, or until the user signs out. */

const ITEM = "headrace.draft";

export const savedDraft = () => sessionStorage.getItem(ITEM) ?? "";

export function saveDraft(text) {
  try {
    sessionStorage.setItem(ITEM, text);
  } catch {
    // Only a text far longer than the API takes can fill the storage.
    sessionStorage.removeItem(ITEM);
  }
}
