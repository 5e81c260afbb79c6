/** A value that lives outside any component, and that components can follow. */

import { useLayoutEffect, useState } from "./preact.js";

export function shared(value) {
  const listeners = new Set();
  return {
    listeners,
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener(next);
    },
  };
}

export function useShared(source) {
  const [value, setValue] = useState(source.get);
  useLayoutEffect(() => {
    setValue(source.get());
    source.listeners.add(setValue);
    return () => source.listeners.delete(setValue);
  }, [source]);
  return value;
}
