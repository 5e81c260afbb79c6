/** A job's operators, from its sources at the top to its sinks. dagre places them. */

import { rate } from "../lib/format.js";
import { html, useMemo } from "../lib/preact.js";
import { Graph as Layout, layout } from "../vendor/dagre.js";
import { percent } from "./metrics.js";

const BOX = { width: 248, height: 76 };
const EDGE_NAMES = { Shuffle: "shuffle", LeftJoin: "left", RightJoin: "right" };

export function Graph({ graph, metrics, chosen, onChoose }) {
  const shape = JSON.stringify(graph.edges);
  const placed = useMemo(() => place(graph), [shape]);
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
          ${placed.edges().map((edge) => html`<${Edge} ...${placed.edge(edge)} />`)}
        </svg>
        ${graph.nodes.map(
          (node) => html`
            <${Operator}
              key=${node.node_id}
              node=${node}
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

function Edge({ type, points }) {
  const [start, ...rest] = points;
  const middle = points[points.length >> 1];
  return html`
    <polyline
      class=${type === "Forward" ? "" : "keyed"}
      points=${[start, ...rest].map(({ x, y }) => `${x},${y}`).join(" ")}
      marker-end="url(#arrow)"
    />
    <text x=${middle.x + 8} y=${middle.y + 3}>${EDGE_NAMES[type]}</text>
  `;
}

function Operator({ node, at, now, chosen, onChoose }) {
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
        <span><small>Out</small> ${rate(now("messages_sent"))}</span>
        <span class="toned"><small>Back pressure</small> ${percent(pressure)}</span>
      </span>
      <i style=${{ width: `${100 * (pressure ?? 0)}%` }}></i>
    </button>
  `;
}
