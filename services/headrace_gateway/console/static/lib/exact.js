/** JSON whose numbers keep every digit. JavaScript's own would round a bigint or a long decimal. */

export const NUMBERS_ARE_EXACT = "rawJSON" in JSON;

/** As `JSON.parse`, but a number that would not print as it was sent becomes a `JSON.rawJSON`. */
export function parseExact(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** A value from `parseExact` as text. */
export function valueText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}
