/** How far a copy is, and how long it may yet take. */

export const isCopied = (table) =>
  table.state ? table.state !== "copying" || chunksAreDone(table) : chunksAreDone(table);

const chunksAreDone = (table) => table.chunksPlanned > 0 && table.chunksCompleted >= table.chunksPlanned;

/** From 0 to 1. Row counts are the source's estimates, so only finished chunks make it 1. */
export function shareOf(table) {
  if (isCopied(table)) return 1;
  const byChunks = table.chunksPlanned ? table.chunksCompleted / table.chunksPlanned : 0;
  const byRows = table.estimatedRows ? (table.rows + table.skippedRows) / table.estimatedRows : 0;
  return Math.min(byRows > 0 && byRows < 1 ? byRows : byChunks, 0.99);
}

export function rowsLeft(table) {
  const share = shareOf(table);
  return share > 0 ? ((table.rows + table.skippedRows) * (1 - share)) / share : table.estimatedRows;
}

const WINDOW_SECONDS = 30;

/** Follows one stream's tables from answer to answer, for their recent speed. */
export class Pace {
  #seen = [];

  note(stats) {
    const seconds = stats.nodes[1].stat.duration / 1e9;
    if (seconds === this.#seen.at(-1)?.seconds) return;
    const rows = new Map(stats.tables.map((table) => [table.name, table.rows]));
    this.#seen = [...this.#seen.filter((each) => each.seconds > seconds - WINDOW_SECONDS), { seconds, rows }];
  }

  /** For all of `tables`, or undefined while none of them moves. */
  secondsLeft(tables) {
    const last = this.#seen.at(-1);
    const copied = ({ rows }) => tables.reduce((sum, table) => sum + (rows.get(table.name) ?? 0), 0);
    // The time in which they waited for their turn says nothing of their speed.
    const first = this.#seen.findLast((each) => copied(each) === 0) ?? this.#seen[0];
    const speed = first && (copied(last) - copied(first)) / (last.seconds - first.seconds);
    if (!(speed > 0)) return undefined;
    return Math.max(1, Math.round(tables.reduce((sum, table) => sum + rowsLeft(table), 0) / speed));
  }
}
