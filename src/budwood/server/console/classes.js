// The classes: those the model knows, and those named here that have no pictures yet.

import { h } from "./dom.js";
import { recall, remember } from "./saved.js";
import { state } from "./state.js";
import { byName } from "./words.js";

const COLOURS = ["#3b82d6", "#e08a1e", "#2fa36b", "#cf4d6f", "#8b6bd9", "#1aa6b3", "#a9852b", "#d06bc0", "#7a9e2e"];
const NO_COLOUR = "#8a918c";

let drafts = recall("drafts", []);
let places = recall("places", []); // a class keeps its place, and so its key and colour, while others come and go
let listed = {};

const tidy = (name) => name.trim().replace(/\s+/g, " ").normalize();
const fold = (name) => tidy(name).toUpperCase().toLowerCase();

/** The spelling in `names` that the server would take `name` to mean, if any. */
export const spelledIn = (names, name) => names.find((other) => fold(other) === fold(name));

export const taughtClasses = () => Object.keys(state.status.classes).sort(byName);

export function classNames() {
  if (listed.status === state.status && listed.drafts === drafts) return listed.names;
  const taught = taughtClasses();
  for (const name of drafts) if (spelledIn(taught, name)) dropDraft(name);
  const all = [...taught, ...drafts];
  const arrivals = all.filter((name) => !places.includes(name));
  places = places.map((name) => (all.includes(name) ? name : (arrivals.shift() ?? name))).concat(arrivals);
  remember("places", places);
  listed = { status: state.status, drafts, names: places.filter((name) => all.includes(name)) };
  return listed.names;
}

export const pictureCount = (name, counts = state.status.classes) => (Object.hasOwn(counts, name) ? counts[name] : 0);

/** Name a class, unless it exists. Returns its spelling. */
export function addClass(name) {
  const known = spelledIn(classNames(), name);
  if (!known) remember("drafts", (drafts = [...drafts, tidy(name)]));
  return known ?? tidy(name);
}

export function dropDraft(name) {
  remember("drafts", (drafts = drafts.filter((draft) => draft !== name)));
}

export const colourOf = (name) =>
  classNames().includes(name) ? COLOURS[places.indexOf(name) % COLOURS.length] : NO_COLOUR;

/** A class name with its colour. */
export const className = (name) => h("span.name", { css: { "--colour": colourOf(name) } }, h("bdi", name));
