/** A running job's measurements, for each node over all its subtasks. */

const sum = (values) => values.reduce((total, value) => total + value, 0);
const highest = (values) => Math.max(...values);

export const percent = (share) => (share == null ? "–" : `${Math.round(share * 100)}%`);

export class Metrics {
  #nodes;

  /** Takes the `data` of `operator_metric_groups`. */
  constructor(nodes = []) {
    this.#nodes = nodes;
  }

  /** `[seconds, value]`. Back pressure is that of the subtask which waits most; all else is a sum. */
  series(node, name) {
    const groups = this.#nodes.find((each) => each.node_id === node.node_id)?.metric_groups;
    const subtasks = groups?.find((group) => group.name === name)?.subtasks.map((each) => each.metrics) ?? [];
    const combine = name === "backpressure" ? highest : sum;
    // Subtasks sample at one pace but not at one moment, so their samples are paired from the newest back.
    return (subtasks[0] ?? []).map(({ time }, index, { length }) => [
      time / 1e6,
      combine(subtasks.map((samples) => samples.at(index - length)?.value ?? 0)),
    ]);
  }

  /** The newest value over those nodes, or undefined if there is none. */
  now(nodes, name) {
    const values = nodes.flatMap((node) => this.series(node, name).at(-1)?.[1] ?? []);
    return values.length ? (name === "backpressure" ? highest : sum)(values) : undefined;
  }
}
