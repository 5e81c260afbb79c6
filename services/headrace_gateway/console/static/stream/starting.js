import { plural } from "../lib/format.js";
import { confirm } from "../parts/dialog.js";

/** By configuration: why the start that followed its saving was refused. */
export const startProblems = new Map();

/**
 * Asks before a start that would drop or empty tables of the target. It makes its own `check`, since the
 * target may have gained tables since the one on the page.
 */
export async function confirmLosses(config, check) {
  const { schemaPolicy, writeMode } = config.target.spec.db ?? config.target.spec.snowflake ?? {};
  if (schemaPolicy !== "drop_and_recreate" && writeMode !== "truncate_and_load") return true;
  const report = await check();
  // A check with problems may not have planned every table, so then it cannot tell what would be lost.
  if (!report.ok) throw new Error(report.problems.map(({ problem, fix }) => `${problem} ${fix}`).join("\n"));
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
