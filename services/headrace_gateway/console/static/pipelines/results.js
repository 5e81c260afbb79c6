/** Folds a job's output into tables. Every value stays the text that the server sent. */

export const MOST_ROWS = 500;

const MOST_CHARACTERS = 2000;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g;

/** The output's tables: one for each set of columns, since a script may have several queries. */
export class Results {
  #tables = new Map();

  get tables() {
    return [...this.#tables.values()];
  }

  add({ column_names: names, data }) {
    for (const row of data) {
      if (isChange(names, row)) {
        const [before, after] = row;
        const pairs = members(after ?? before);
        const columns = pairs.map(([name]) => name);
        const cells = pairs.map(([, value]) => clipped(value));
        this.#table(Updated, columns).change(before, after, cells);
      } else {
        this.#table(Appended, names).add(row.map(clipped));
      }
    }
  }

  #table(Kind, columns) {
    const key = JSON.stringify([Kind.name, columns]);
    if (!this.#tables.has(key)) this.#tables.set(key, new Kind(columns));
    return this.#tables.get(key);
  }
}

/** The newest rows. */
class Appended {
  updating = false;
  total = 0;
  rows = [];

  constructor(columns) {
    this.columns = columns;
  }

  add(cells) {
    this.rows.push({ id: this.total++, cells });
    if (this.rows.length > MOST_ROWS) this.rows.shift();
  }
}

/** An updating query's present answer. A row that changes keeps its place. */
class Updated {
  updating = true;
  #count = 0;
  #nextId = 0;
  #rows = new Map();
  #idsByText = new Map(); // Equal rows may repeat.

  constructor(columns) {
    this.columns = columns;
  }

  get rows() {
    return [...this.#rows.values()];
  }

  get total() {
    return Math.max(this.#count, this.#rows.size);
  }

  change(before, after, cells) {
    this.#count += (before === null) - (after === null);
    // `before` is unknown if there was no room for it, or if it came before the output that is kept.
    const held = this.#take(before);
    if (after === null) {
      this.#rows.delete(held);
    } else if (held !== undefined || this.#rows.size < MOST_ROWS) {
      const id = held ?? this.#nextId++;
      this.#rows.set(id, { id, cells });
      this.#idsByText.set(after, [...(this.#idsByText.get(after) ?? []), id]);
    }
  }

  #take(text) {
    const ids = this.#idsByText.get(text);
    if (ids?.length === 1) this.#idsByText.delete(text);
    return ids?.pop();
  }
}

function isChange(names, [before, after, op]) {
  const named = names.length === 3 && names.join() === "before,after,op";
  return named && ["c", "u", "d"].includes(op) && (after ?? before)?.startsWith('{"');
}

/** A JSON object's names and values. JSON.parse would round its numbers and reorder names such as "1". */
function members(object) {
  const pairs = [];
  let [depth, start, name] = [0, 1, ""];
  for (const { 0: token, index } of object.matchAll(TOKEN)) {
    if (depth === 1 && ":,}".includes(token)) {
      const text = object.slice(start, index);
      if (token === ":") name = JSON.parse(text);
      else pairs.push([name, text === "null" || text.startsWith('"') ? JSON.parse(text) : text]);
      start = index + 1;
    }
    if ("{[".includes(token)) depth++;
    if ("}]".includes(token)) depth--;
  }
  return pairs;
}

function clipped(cell) {
  return cell?.length > MOST_CHARACTERS ? `${cell.slice(0, MOST_CHARACTERS)}…` : cell;
}
