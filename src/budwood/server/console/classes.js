// The classes: those the model knows, and those named here that have no pictures yet.

import { h } from "./dom.js";
import { recall, remember } from "./saved.js";
import { state } from "./state.js";
import { byName } from "./words.js";

const COLOURS = ["#3b82d6", "#e08a1e", "#2fa36b", "#cf4d6f", "#8b6bd9", "#1aa6b3", "#a9852b", "#d06bc0", "#7a9e2e"];

let drafts = recall("drafts", []);
const met = new Map(); // name to place: a class keeps its key and colour when others arrive

export const tidy = (name) => name.trim().replace(/\s+/g, " ").normalize();

/** The spelling in `names` that the server would take `name` to mean, if any. */
export const spelledIn = (names, name) => names.find((other) => other.toLowerCase() === tidy(name).toLowerCase());

function placeOf(name) {
  if (!met.has(name)) met.set(name, met.size);
  return met.get(name);
}

export const taughtClasses = () => Object.keys(state.status.classes).sort(byName);

export function classNames() {
  const taught = taughtClasses();
  for (const name of drafts) if (spelledIn(taught, name)) dropDraft(name);
  const names = [...taught, ...drafts];
  names.forEach(placeOf);
  return names.sort((a, b) => placeOf(a) - placeOf(b));
}

export const pictureCount = (name) => (Object.hasOwn(state.status.classes, name) ? state.status.classes[name] : 0);

/** Name a class, unless it exists. Returns its spelling. */
export function addClass(name) {
  const known = spelledIn(classNames(), name);
  if (!known) remember("drafts", (drafts = [...drafts, tidy(name)]));
  return known ?? tidy(name);
}

export function dropDraft(name) {
  remember("drafts", (drafts = drafts.filter((draft) => draft !== name)));
}

export const colourOf = (name) => (classNames().includes(name) ? COLOURS[placeOf(name) % COLOURS.length] : "#8a918c");

/** A class name with its colour. */
export const className = (name) => h("span.name", { css: { "--colour": colourOf(name) } }, h("bdi", name));
