// What every view needs to know about the server, kept current by its event stream.

import { api } from "./api.js";

const POLL_MS = 3000;
const SETTLE_MS = 80;
const STALE_AFTER = new Set(["change", "question", "learned", "source", "inbox"]);

/** `link` is "starting", "online", "offline" or "locked" (a token is needed). */
export const state = { link: "starting", status: null, sources: [] };

const bus = new EventTarget();
const emit = (kind, detail) => bus.dispatchEvent(new CustomEvent(kind, { detail }));

/** Listen to one of the server's events, or to "state", after which a view should fetch its data again. */
export function on(kind, listener, signal) {
  bus.addEventListener(kind, (event) => listener(event.detail), { signal });
}

let stream = null;
let timer = null;
let stale = false;
let loading = Promise.resolve();

/** Fetch the state soon and redraw. Calls that come close together share one fetch. */
export function refresh() {
  if (!stale) schedule(SETTLE_MS);
  stale = true;
}

function schedule(delay) {
  clearTimeout(timer);
  timer = setTimeout(() => (loading = loading.then(load)), delay);
}

async function load() {
  const [before, asked] = [JSON.stringify(state), stale];
  stale = false;
  try {
    const status = await api.get("status");
    Object.assign(state, { link: "online", status, sources: await api.get("sources") });
  } catch (error) {
    state.link = error.status === 401 ? "locked" : "offline";
  }
  listen();
  if (asked || JSON.stringify(state) !== before) emit("state");
  if (!stale && state.link !== "locked" && !document.hidden) schedule(state.status?.learning ? POLL_MS / 4 : POLL_MS);
}

/** A hidden tab gives up its stream, since a browser allows only six connections to one server. */
function listen() {
  if (state.link !== "online" || document.hidden) return hangUp();
  if (stream) return;
  stream = new EventSource("/api/events");
  stream.onopen = refresh;
  stream.onerror = hangUp;
  stream.onmessage = ({ data }) => {
    const row = JSON.parse(data);
    emit(row.event, row);
    if (STALE_AFTER.has(row.event)) refresh();
  };
}

function hangUp() {
  stream?.close();
  stream = null;
}

export const isTaught = () => state.status.experts.length > 0;

/** How many versions wait for approval. */
export const heldVersions = () => state.status.version - state.status.serving;

document.addEventListener("visibilitychange", refresh);
