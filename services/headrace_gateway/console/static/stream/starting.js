import { plural } from "../lib/format.js";
import { confirm } from "../parts/dialog.js";

/** By configuration: why the start that followed its saving was refused. */
export const startProblems = new Map();

/** Asks before a start that, by its check `report`, would drop or empty tables of the target. */
export async function confirmLosses(report) {
  const lost = report.tables.filter(({ action }) => action === "replace" || action === "empty");
  if (!lost.length) return true;
  const names = lost
    .slice(0, 8)
    .map((table) => table.target)
    .join(", ");
  return confirm({
    title: `Delete the rows of ${plural(lost.length, "table")} in the target?`,
    text: `The start drops or empties ${names}${lost.length > 8 ? " and more" : ""}. This cannot be undone.`,
    action: "Delete and start",
  });
}
