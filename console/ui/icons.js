import { svg } from "./dom.js";

// Outlines on a grid of 24.
const OUTLINES = {
  fleet: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  apps: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  audit: "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3",
  resources: "M4 5h16v14H4zM4 10h16M4 14.5h16M9.5 10v9",
  migrate: "M3 12h12M11 8l4 4-4 4M14 4h6v16h-6",
  releases: "M4 6h6M4 12h11M4 18h16M17 4v4M20 4v4",
  failover: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM12 8v4.5M12 16v.1",
  jobs: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 4v16M12 9l6-2M12 13l7.5-2.5M12 17l7.5-2.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
};

/** @param {keyof typeof OUTLINES} symbol */
export function icon(symbol) {
  return svg(
    "svg",
    { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" },
    svg("path", { d: OUTLINES[symbol] }),
  );
}
