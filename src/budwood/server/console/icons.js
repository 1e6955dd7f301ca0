// Line icons on a grid of 24.

import { svg } from "./dom.js";

const PATHS = {
  add: "M12 5v14M5 12h14",
  alert: "M12 4 2.5 20h19L12 4Zm0 6v4.5m0 2.7v.1",
  camera: "M3 8h4l2-3h6l2 3h4v11H3V8Zm9 1.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7Z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  close: "m6 6 12 12M18 6 6 18",
  crop: "M7 3v14h14M3 7h14v14",
  edit: "m4 20 1-4.5L16.5 4 20 7.5 8.5 19 4 20Zm10-13.5 3.5 3.5",
  folder: "M3 6h6l2 2.5h10V19H3V6Z",
  inbox: "M3 13 6 5h12l3 8v6H3v-6Zm0 0h5l1.5 3h5l1.5-3h5",
  library: "M4 4h6.5v6.5H4V4Zm9.5 0H20v6.5h-6.5V4ZM4 13.5h6.5V20H4v-6.5Zm9.5 0H20V20h-6.5v-6.5Z",
  live: "M3 7h12v11H3V7Zm12 4 6-3v9l-6-3",
  lock: "M5 11h14v9H5v-9Zm3 0V8a4 4 0 0 1 8 0v3",
  picture: "M4 5h16v14H4V5Zm0 11 5-5 4 4 2.5-2.5L20 17M15.5 9v.1",
  remove: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  teach: "m12 5 10 4.5L12 14 2 9.5 12 5Zm-6 7v4.5c3 3 9 3 12 0V12",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16Zm0 0v16m0-12h6.5M12 12h8m-8 4h6.5",
  undo: "M8 5 4 9l4 4M4 9h10.5a5 5 0 0 1 0 10H9",
  versions: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4.5l3 1.5",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
