import { duration, rate } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect } from "../lib/preact.js";
import { recall, trend } from "../lib/trends.js";
import { Chart } from "../parts/chart.js";

const FEWEST_POINTS = 4;

export function Charts({ config, stats: { streamID, status } }) {
  // If the gateway cannot tell the past, the charts start from now.
  const past = useLoad((signal) => recall(streamID, signal), [streamID]);
  useEffect(() => {
    const catchUp = () => document.hidden || past.reload();
    document.addEventListener("visibilitychange", catchUp);
    return () => document.removeEventListener("visibilitychange", catchUp);
  }, []);

  const readings = trend(streamID);
  const ended = status !== "RUNNING";
  if (ended && readings.length < FEWEST_POINTS) return null;
  const series = (field) => withGaps(readings, field, Math.max(15, 3 * config.reportingInterval));
  return html`
    <div class="columns">
      <${Chart} label="Rows written" points=${series("rate")} format=${rate} ended=${ended} />
      ${
        config.mode === "cdc" &&
        html`<${Chart}
          label="Lag"
          points=${series("lagSeconds")}
          format=${duration}
          ended=${ended}
          color="--second"
        />`
      }
    </div>
  `;
}

/** No line is drawn across a time without readings, such as a pause. */
function withGaps(readings, field, longestSeconds) {
  return readings.flatMap((reading, index) => {
    const point = [reading.time, reading[field] ?? null];
    return reading.time - readings[index - 1]?.time > longestSeconds
      ? [[reading.time - 1, null], point]
      : [point];
  });
}
