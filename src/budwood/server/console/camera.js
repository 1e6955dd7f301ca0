// The chosen camera and its moving picture.

import { api } from "./api.js";
import { fill, h, show, style } from "./dom.js";
import { recall, remember } from "./saved.js";
import { on, refresh, state } from "./state.js";
import { menu, tag } from "./widgets.js";

const LIVE_MS = 150;
const IDLE_MS = 1000;
const STATES = {
  connecting: ["Connecting", ""],
  live: ["Live", "good"],
  lost: ["Connection lost", "bad"],
  black: ["Black picture", "warn"],
  frozen: ["Picture frozen", "warn"],
  ended: ["Ended", ""],
  unknown: ["Offline", ""],
};

let chosen = recall("camera", null);

// A source that goes on working can still report a fault, such as an unreadable file. Its next answer clears it.
const faults = new Map();
on("source", (row) => {
  const wasLive = state.sources.some((source) => source.name === row.camera && source.state === "live");
  faults.set(row.camera, wasLive && row.state === "live" && row.message);
});
on("prediction", (row) => faults.delete(row.camera) && refresh());

export const camera = () => state.sources.find(({ name }) => name === chosen) ?? state.sources[0];

function choose(name) {
  remember("camera", (chosen = name));
  refresh();
}

/** The camera's name, or a menu if there are several, and its state. */
function title({ names, name, condition }) {
  const options = names.map((other) => [other, other]);
  return h(
    ".row",
    names.length > 1 ? menu("Camera", options, name, choose) : h("h2", h("bdi", name)),
    tag(...(STATES[condition] ?? [condition])),
  );
}

/** Put an element over the part of the picture that `crop` covers. */
export function place(node, [left, top, right, bottom]) {
  const sides = { left, top, width: right - left, height: bottom - top };
  style(node, Object.fromEntries(Object.entries(sides).map(([side, share]) => [side, `${100 * share}%`])));
}

/** A picture that follows the chosen camera until `signal` aborts. `frame` has the picture's exact size. */
export function cameraView(signal) {
  const image = h("img", { alt: "The camera's latest picture", draggable: "false" });
  const region = h(".region");
  const frame = h(".frame", { hidden: true }, image, region);
  const waiting = h("p", "Waiting for a picture…");
  const [header, message] = [h("div"), h("p.small.muted")];

  async function follow() {
    while (!signal.aborted) {
      const source = camera();
      if (source && state.link === "online" && !document.hidden) await draw(source).catch(() => {});
      const moving = source?.state === "live" && !frame.hidden;
      await new Promise((resolve) => setTimeout(resolve, moving ? LIVE_MS : IDLE_MS));
    }
    URL.revokeObjectURL(image.src);
  }

  async function draw(source) {
    const picture = await api.picture(`sources/${source.id}/picture`);
    if (picture) {
      const old = image.src;
      image.src = URL.createObjectURL(picture);
      await image.decode().finally(() => URL.revokeObjectURL(old));
      style(frame, { "--ratio": image.naturalWidth / image.naturalHeight });
    }
    frame.hidden = !picture;
    waiting.hidden = Boolean(picture);
  }

  function update() {
    const source = camera();
    if (!source) return;
    const condition = state.link === "online" ? source.state : "unknown";
    show(header, { names: state.sources.map(({ name }) => name), name: source.name, condition }, title);
    fill(message, (source.state === "live" ? faults.get(source.name) : source.message) || null);
    frame.classList.toggle("stale", ["lost", "connecting", "unknown"].includes(condition));
    region.hidden = !source.crop;
    if (source.crop) place(region, source.crop);
  }

  follow();
  return { header, screen: h(".stack.tight.grow", h(".screen", frame, waiting), message), frame, update };
}
