// Each camera's latest predictions, and a chart of them over time.

import { colourOf } from "./classes.js";
import { h, svg } from "./dom.js";
import { on } from "./state.js";
import { clock, percent } from "./words.js";

const MOST_POINTS = 240;
const CLOSEST_MS = 250; // equal answers closer together than this share a point
const HEIGHT = 100;

const traces = new Map();

export const traceOf = (camera) => traces.get(camera) ?? [];

export function record(row) {
  if (row.error) return;
  const points = traceOf(row.camera);
  const [last, time] = [points.at(-1), new Date(row.time).getTime()];
  const alike = ["source", "label", "expert"].every((field) => last?.[field] === row[field]);
  const same = alike && time - last.since < CLOSEST_MS;
  const since = same ? points.pop().since : time;
  traces.set(row.camera, [...points.slice(1 - MOST_POINTS), { ...row, since }]);
}

on("prediction", record);

/** Stretches of equal values, side by side. */
function strip(points, field, colour) {
  const runs = [];
  for (const point of points) {
    if (runs.at(-1)?.name === point[field]) runs.at(-1).length += 1;
    else runs.push({ name: point[field], length: 1 });
  }
  const stretch = ({ name, length }) =>
    h(
      "span",
      { title: name, css: { "flex-grow": length, "--colour": colour?.(name) ?? "" } },
      !colour && h("bdi", name),
    );
  return h(colour ? ".strip" : ".strip.named", runs.map(stretch));
}

/** `heights` run from 0 to 1, as does the `limit` that is marked. */
function line(kind, heights, limit) {
  const y = (height) => (HEIGHT * (1 - height)).toFixed(1);
  const middle = heights.map((height, place) => `${place + 0.5},${y(height)}`).join(" ");
  const path = `0,${y(heights[0])} ${middle} ${heights.length},${y(heights.at(-1))}`;
  return svg(
    `svg.plot.${kind}`,
    { viewBox: `0 0 ${heights.length} ${HEIGHT}`, preserveAspectRatio: "none" },
    svg("polygon", { points: `0,${HEIGHT} ${path} ${heights.length},${HEIGHT}` }),
    limit && svg("line", { x1: 0, x2: heights.length, y1: y(limit), y2: y(limit) }),
    svg("polyline", { points: path }),
  );
}

export function chart(points) {
  const [first, last] = [points[0], points.at(-1)];
  const ceiling = Math.log1p(Math.max(2, ...points.map(({ novelty }) => novelty)));
  const lane = (name, note, content) => [h("span.small", name, note && h("span.note", note)), content];
  const unfamiliar = percent(points.filter((point) => point.unfamiliar).length / points.length);
  return h(
    ".chart",
    { role: "img", "aria-label": `Answers since ${clock(first.time)}; ${unfamiliar} of them were unfamiliar.` },
    lane("Class", null, strip(points, "label", colourOf)),
    lane("Expert", null, strip(points, "expert")),
    lane(
      "Confidence",
      "0 to 100%",
      line(
        "confidence",
        points.map(({ confidence }) => confidence),
      ),
    ),
    lane(
      "Novelty",
      "unfamiliar above the line",
      line(
        "novelty",
        points.map(({ novelty }) => Math.log1p(novelty) / ceiling),
        Math.LN2 / ceiling,
      ),
    ),
    lane("", null, h(".spread", h("span.note", clock(first.time)), h("span.note", clock(last.time)))),
  );
}
