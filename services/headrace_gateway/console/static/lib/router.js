/** The page's address is what follows the `#`, so the gateway serves one document for all pages. */

import { useEffect, useState } from "./preact.js";

const currentPath = () => location.hash.slice(1) || "/";

export function usePath() {
  const [path, setPath] = useState(currentPath);
  useEffect(() => {
    const follow = () => setPath(currentPath());
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return path;
}

export function navigate(path) {
  location.hash = path;
}
