/** The API's words for streams, and ours. */

export const isActive = (status) => ["READY", "RUNNING", "PAUSED"].includes(status);

export const modeName = (mode) => (mode === "cdc" ? "Sync" : "Copy");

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
