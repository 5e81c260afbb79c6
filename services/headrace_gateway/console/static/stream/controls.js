/** The buttons that steer a stream. */

import { api, path } from "../lib/api.js";
import { html, useState } from "../lib/preact.js";
import { navigate } from "../lib/router.js";
import { isActive } from "../lib/streams.js";
import { confirm } from "../parts/dialog.js";
import { confirmLosses } from "./starting.js";

const KEEPS_LOG = "Until then, the source must keep its log, which can fill its disk.";
const TABLES_STAY = "The target's tables stay.";
const DROPS_SLOT = "Its place in the log is forgotten, and a replication slot that it made is dropped.";

// A button that turns into its opposite keeps the keyboard's focus, which must never slip to another.
const KEYS = { Stop: "Start", Resume: "Pause" };

export function Controls({ config, stats, action, reload }) {
  const [pressed, setPressed] = useState();
  const syncs = config.mode === "cdc";
  const route = path`/stream-configs/${config.id}`;
  const steer = (verb) => api.post(path`/streams/${stats.streamID}/${verb}`);
  const ask = (verb, text) => confirm({ title: `${verb} ${config.name}?`, text, action: verb });

  async function start() {
    // The stored configuration is what starts, and someone may have changed it since this page read it.
    const stored = await api.get(route);
    if (await confirmLosses(stored, () => api.post(`${route}/check`))) await api.post(`${route}/start`);
  }
  async function stop() {
    const text = `It keeps its progress, and the next start goes on from there. ${syncs ? KEEPS_LOG : ""}`;
    if (await ask("Stop", text)) await steer("stop");
  }
  async function reset() {
    const lost = syncs ? DROPS_SLOT : "Its progress is forgotten.";
    const text = `${lost} The next start begins anew. ${TABLES_STAY}`;
    if (await ask("Reset", text))
      await insisting("Reset", (query) => api.post(`${route}/reset`, undefined, { query }));
  }
  async function remove() {
    const text = `Its settings, runs and logs are deleted. ${syncs ? DROPS_SLOT : ""} ${TABLES_STAY}`;
    if (!(await ask("Delete", text))) return;
    await insisting("Delete", (query) => api.delete(route, { query }).then(() => navigate("/")));
  }

  function button(label, work, style) {
    const press = () =>
      action.run(async () => {
        setPressed(label);
        await work();
        await reload();
      });
    return html`<button
      key=${KEYS[label] ?? label}
      class=${style}
      aria-busy=${action.busy && pressed === label}
      onClick=${press}
    >
      ${label}
    </button>`;
  }

  if (!isActive(stats?.status)) {
    const hasProgress = stats && (syncs || stats.status !== "FINISHED");
    return [
      button("Delete", remove, "quiet"),
      hasProgress && button("Reset", reset),
      button("Start", start, "primary"),
    ];
  }
  return [
    stats.status === "PAUSED"
      ? button("Resume", () => steer("resume"), "primary")
      : button("Pause", () => steer("pause")),
    button("Stop", stop),
  ];
}

/** Where the source's slot cannot be dropped, the user may go on and leave it there. */
async function insisting(verb, send) {
  try {
    await send({ force: false });
  } catch (error) {
    if (error.status !== 503 || !error.message.includes("force")) throw error;
    const action = `${verb} all the same`;
    if (await confirm({ title: `${action}?`, text: error.message, action })) await send({ force: true });
  }
}
