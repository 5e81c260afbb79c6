/** One preview at a time, which ends when another begins or the page is left. */

import { api } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { useEffect, useRef, useState } from "../lib/preact.js";
import { apiKey } from "../lib/session.js";
import { hasEnded, jobPath, pipelinePath } from "./jobs.js";

export function usePreview() {
  const [begun, setBegun] = useState();
  const current = useRef();

  function end() {
    current.current?.abort();
  }
  useEffect(() => {
    addEventListener("pagehide", end);
    return () => {
      removeEventListener("pagehide", end);
      end();
    };
  }, []);

  async function start(query) {
    end();
    const { signal } = (current.current = new AbortController());
    const key = apiKey.get(); // Signing out leaves the page too.
    // This request is never aborted, since only its answer tells which preview to stop.
    const preview = await api.post("/pipelines/preview", { query });
    // If the stop is lost, the preview ends by itself within a minute.
    const stop = () =>
      api.patch(pipelinePath(preview.id), { stop: "immediate" }, { key, keepalive: true }).catch(() => {});
    if (signal.aborted) return stop();
    signal.addEventListener("abort", stop);
    setBegun({ id: preview.id, query });
  }

  return { start, end, query: begun?.query, ...useJob(begun?.id) };
}

/** A pipeline's job and its warnings, followed until it has ended. */
function useJob(id) {
  const last = useRef();
  async function load(signal) {
    if (last.current?.job.pipeline_id === id && hasEnded(last.current.job)) return last.current;
    const [job] = (await api.get(`${pipelinePath(id)}/jobs`, { signal })).data;
    const errors = await api.get(`${jobPath(job)}/errors`, { query: { limit: 3 }, signal });
    const warnings = errors.data.filter(({ message }) => message !== job.failure_message);
    return (last.current = { job, warnings });
  }
  const { data, error } = useLoad(id && load, [id], { every: 1000 });
  return { error, ...data };
}
