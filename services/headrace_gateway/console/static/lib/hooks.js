/** Loading, polling and acting, for components. */

import { useEffect, useMemo, useRef, useState } from "./preact.js";
import { shared } from "./shared.js";

const RETRY_MS = 3000;
const SILENCE_MS = 20_000;
const GIVE_UP_MS = 90_000;

/** How many polls have waited too long for an answer. Their old figures must not look live. */
export const overdue = shared(0);

/**
 * Runs `load(signal)` whenever `inputs` change, and again `every` ms after each answer while the tab shows.
 * `every` may be a function of the data. The last data stays through an error. A falsy `load` loads nothing.
 * @returns {{data: any, error: Error | undefined, reload: () => Promise<void>}}
 */
export function useLoad(load, inputs, { every } = {}) {
  const subject = useMemo(() => ({}), inputs);
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = { ...latest.current, load };

  useEffect(() => {
    let timer, controller;
    let late = false;
    function setLate(now) {
      overdue.set(overdue.get() + now - late);
      late = now;
    }
    function worry() {
      setLate(true);
      timer = setTimeout(run, GIVE_UP_MS - SILENCE_MS); // A connection may die without a word.
    }
    async function run() {
      clearTimeout(timer);
      controller?.abort();
      if (!latest.current.load) return;
      const { signal } = (controller = new AbortController());
      if (every) timer = setTimeout(worry, SILENCE_MS);
      const outcome = await Promise.resolve(latest.current.load(signal)).then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      clearTimeout(timer);
      setLate(false);
      setState((before) => ({ ...(before.subject === subject && before), ...outcome, subject }));
      const pause = outcome.error?.status === 0 ? RETRY_MS : pauseAfter(outcome.data);
      if (pause) timer = setTimeout(runWhenShown, pause);
    }
    const pauseAfter = (data) => (typeof every === "function" ? every(data) : every);
    function runWhenShown() {
      if (document.hidden) document.addEventListener("visibilitychange", run, { once: true });
      else run();
    }
    latest.current.run = run;
    run();
    return () => {
      clearTimeout(timer);
      controller?.abort();
      setLate(false);
      document.removeEventListener("visibilitychange", run);
      latest.current.run = undefined;
    };
  }, [subject, every]);

  const { data, error } = state.subject === subject ? state : {};
  return { data, error, reload: async () => latest.current.run?.() };
}

/** For what a button does. `run(work)` ignores clicks while it is `busy`, and keeps a failure in `error`. */
export function useAction() {
  const [state, setState] = useState({ busy: false });
  const running = useRef(false);
  async function run(work) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error });
    } finally {
      running.current = false;
    }
  }
  return { ...state, run, clear: () => setState({ busy: running.current }) };
}

export function useTitle(title) {
  useEffect(() => {
    document.title = title ? `${title} · Headrace` : "Headrace";
  }, [title]);
}
