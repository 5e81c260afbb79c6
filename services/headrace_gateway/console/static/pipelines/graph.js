/** A job's operators, from its sources at the top to its sinks. dagre places them. */

import { rate } from "../lib/format.js";
import { html, useMemo } from "../lib/preact.js";
import { Graph as Layout, layout } from "../vendor/dagre.js";
import { sinksOf } from "./jobs.js";
import { percent } from "./metrics.js";

const BOX = { width: 248, height: 76 };
const EDGE_NAMES = { Shuffle: "shuffle", LeftJoin: "left", RightJoin: "right" };

export function Graph({ graph, metrics, chosen, onChoose }) {
  const shape = JSON.stringify(graph.edges);
  const placed = useMemo(() => place(graph), [shape]);
  const sinks = sinksOf(graph);
  const edges = placed
    .edges()
    .map((edge) => ({ from: placed.node(edge.v), to: placed.node(edge.w), ...placed.edge(edge) }));
  const { width, height } = placed.graph();
  return html`
    <div class="graph">
      <div style=${{ width: `${width}px`, height: `${height}px` }} role="group" aria-label="Operators">
        <svg width=${width} height=${height} aria-hidden="true">
          <marker
            id="arrow"
            viewBox="0 0 8 8"
            refX="8"
            refY="4"
            markerWidth="6"
            markerHeight="6"
            orient="auto"
          >
            <path d="M0 0 8 4 0 8z" />
          </marker>
          ${edges.map((edge) => html`<${Edge} ...${edge} />`)}
        </svg>
        ${graph.nodes.map(
          (node) => html`
            <${Operator}
              key=${node.node_id}
              node=${node}
              sends=${!sinks.includes(node)}
              at=${placed.node(node.node_id)}
              now=${(name) => metrics.now([node], name)}
              chosen=${node.node_id === chosen.node_id}
              onChoose=${() => onChoose(node.node_id)}
            />
          `,
        )}
      </div>
    </div>
  `;
}

function place({ nodes, edges }) {
  const placed = new Layout({ multigraph: true }).setGraph({
    nodesep: 24,
    ranksep: 36,
    marginx: 16,
    marginy: 20,
  });
  for (const node of nodes) placed.setNode(node.node_id, { ...BOX });
  edges.forEach((edge, index) => placed.setEdge(edge.src_id, edge.dest_id, { type: edge.edge_type }, index));
  layout(placed);
  return placed;
}

/** Leaves and enters the boxes upright, as near to dagre's bends as their width allows. */
function Edge({ from, to, type, points }) {
  const reach = BOX.width / 2 - 32;
  const port = (box, bend, side) => ({
    x: Math.min(Math.max(bend.x, box.x - reach), box.x + reach),
    y: box.y + (side * BOX.height) / 2,
  });
  const [start, end] = [port(from, points[1], 1), port(to, points.at(-2), -1)];
  const stops = [start, ...points.slice(2, -2), end];
  const curves = stops.slice(1).map(({ x, y }, index) => {
    const half = (stops[index].y + y) / 2;
    return `C${stops[index].x},${half} ${x},${half} ${x},${y}`;
  });
  const side = stops.at(-2).x > end.x + 1 ? -1 : 1; // The name goes where the line does not come from.
  const line = `M${start.x},${start.y}${curves.join("")}`;
  return html`
    <path class="edge ${type === "Forward" ? "" : "keyed"}" d=${line} marker-end="url(#arrow)" />
    <text x=${end.x + 9 * side} y=${end.y - 10} text-anchor=${side < 0 ? "end" : "start"}
      >${EDGE_NAMES[type]}</text
    >
  `;
}

function Operator({ node, sends, at, now, chosen, onChoose }) {
  const pressure = now("backpressure");
  const tone = pressure >= 0.5 ? "bad" : pressure >= 0.1 ? "warn" : "idle";
  const box = { left: at.x - BOX.width / 2, top: at.y - BOX.height / 2, ...BOX };
  const style = Object.fromEntries(Object.entries(box).map(([side, pixels]) => [side, `${pixels}px`]));
  return html`
    <button
      class="operator ${tone}"
      style=${style}
      title=${node.description}
      aria-pressed=${chosen}
      onClick=${onChoose}
    >
      <span><strong>${node.description}</strong><small>${node.operator} ×${node.parallelism}</small></span>
      <span>
        <span><small>In</small> ${rate(now("messages_recv"))}</span>
        <span><small>Out</small> ${rate(sends ? now("messages_sent") : null)}</span>
        <span class="toned"><small>Back pressure</small> ${percent(pressure)}</span>
      </span>
      <i style=${{ width: `${100 * (pressure ?? 0)}%` }}></i>
    </button>
  `;
}
