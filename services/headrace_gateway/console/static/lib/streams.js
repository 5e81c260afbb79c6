/** The API's words for streams, and ours. */

export const isActive = (status) => ["READY", "RUNNING", "PAUSED"].includes(status);

/** "Sync · shop → warehouse" */
export const routeOf = (mode, sources, target) =>
  `${mode === "cdc" ? "Sync" : "Copy"} · ${sources.join(", ")} → ${target}`;

/** What a stream does in each `phase`. */
export const PHASES = {
  survey: "Reading the structure",
  amend: "Changing tables",
  prepare: "Preparing the target",
  attach: "Attaching to the log",
  copy: "Copying rows",
  complete: "Building indexes",
  follow: "Following changes",
  release: "Disconnecting",
};
