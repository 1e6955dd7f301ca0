// Drawing the region of a camera's picture that the model looks at.

import { place } from "./camera.js";
import { h } from "./dom.js";

const SMALLEST = 0.04;
const STEP = 0.02;
const ARROWS = { ArrowLeft: [-STEP, 0], ArrowRight: [STEP, 0], ArrowUp: [0, -STEP], ArrowDown: [0, STEP] };
const CORNERS = { nw: [2, 3], ne: [0, 3], sw: [2, 1], se: [0, 1] }; // the sides that stay while a corner is dragged

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function moved([left, top, right, bottom], dx, dy) {
  const [x, y] = [clamp(dx, -left, 1 - right), clamp(dy, -top, 1 - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}

const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];

/** A layer for a camera's frame. Drag to draw, move or resize the box; the arrow keys do the same. */
export function cropEditor(start) {
  let crop = start;
  const box = h(
    ".region",
    Object.keys(CORNERS).map((corner) => h("span.handle", { "data-corner": corner })),
  );
  const label = "Crop region. Arrow keys move it; with Shift they resize it.";
  const node = h(".cropper", { tabindex: 0, role: "application", "aria-label": label }, box);

  function set(next) {
    if (next && next[2] - next[0] >= SMALLEST && next[3] - next[1] >= SMALLEST) place(box, (crop = next));
    box.hidden = !crop;
  }

  function at({ clientX, clientY }) {
    const { left, top, width, height } = node.getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  }

  node.onpointerdown = (down) => {
    const [from, before] = [at(down), crop];
    const anchor = CORNERS[down.target.dataset.corner]?.map((side) => before[side]) ?? from;
    node.setPointerCapture(down.pointerId);
    node.onpointermove = (move) => {
      const to = at(move);
      set(down.target === box ? moved(before, to[0] - from[0], to[1] - from[1]) : between(anchor, to));
    };
  };
  node.onlostpointercapture = () => (node.onpointermove = null);
  node.onkeydown = (event) => {
    if (!Object.hasOwn(ARROWS, event.key)) return;
    event.preventDefault();
    const [dx, dy] = ARROWS[event.key];
    if (!crop) set([0.25, 0.25, 0.75, 0.75]);
    else if (event.shiftKey) set([crop[0], crop[1], Math.min(crop[2] + dx, 1), Math.min(crop[3] + dy, 1)]);
    else set(moved(crop, dx, dy));
  };

  set(start);
  return { node, value: () => crop?.map((side) => Number(side.toFixed(4))) ?? null };
}
