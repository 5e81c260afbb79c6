import { timeOfDay } from "../lib/format.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { useShared } from "../lib/shared.js";
import uPlot from "../vendor/uplot.js";
import { theme } from "./theme.js";

const HEIGHT = 150;

/**
 * One measurement over time. Its caption gives the value under the pointer or, unless it has `ended`, the last.
 * @param {{label: string, points: [seconds: number, value: number | null][], format: Function}} properties
 */
export function Chart({ label, points, format, ended, color = "--accent" }) {
  const box = useRef();
  const plot = useRef();
  const [pointed, setPointed] = useState(null);
  const shade = useShared(theme);

  useEffect(() => {
    const element = box.current;
    const chart = new uPlot(options(element, format, color, setPointed), [[], []], element);
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = chart;
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [shade]);
  useEffect(() => {
    plot.current.setData([points.map(([time]) => time), points.map(([, value]) => value)]);
  }, [points, shade]);

  const [time, value] = points[pointed] ?? (ended ? [] : points.at(-1)) ?? [];
  return html`
    <figure class="chart card">
      <figcaption>
        <h2>${label}</h2>
        <span class="muted">${points[pointed] && timeOfDay(time * 1000)}</span>
        <strong>${format(value)}</strong>
      </figcaption>
      <div ref=${box} class="plot" aria-hidden="true"></div>
      ${points.length < 2 && html`<p class="muted waiting">No measurements yet</p>`}
    </figure>
  `;
}

function options(element, format, color, onPoint) {
  const style = getComputedStyle(element);
  const [line, text, grid] = [color, "--muted", "--line"].map((name) => style.getPropertyValue(name));
  const axis = { stroke: text, font: `11px ${style.fontFamily}`, ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(chart) => onPoint(chart.cursor.idx)] },
    scales: { y: { range: (_, low, high) => [0, high > 0 ? high * 1.15 : 1] } },
    series: [{}, { stroke: line, fill: `${line}1f`, width: 1.5, points: { show: false } }],
    axes: [
      {
        ...axis,
        size: 26,
        space: 70,
        grid: { show: false },
        values: (_, times) => times.map((time) => (Number.isInteger(time) ? timeOfDay(time * 1000) : "")),
      },
      {
        ...axis,
        size: 68,
        grid: { stroke: grid, width: 1 },
        values: (_, ticks) => ticks.map((tick) => format(tick)),
      },
    ],
  };
}
