// Short messages about what an action did.

import { api } from "./api.js";
import { h } from "./dom.js";
import { refresh, state } from "./state.js";
import { button, iconButton } from "./widgets.js";

const SHOWN_MS = 7000;
const shelf = document.getElementById("toasts");

/** A message replaces the one before it. A problem stays until it is closed or another comes. */
export function toast(text, { problem = false, undo } = {}) {
  const close = () => node.remove();
  const node = h(
    problem ? ".toast.problem" : ".toast.done",
    { role: problem && "alert" },
    h("span", text),
    undo && button("Undo", () => (close(), undo()), { kind: "quiet small" }),
    iconButton("close", "Close message", close),
  );
  shelf.querySelector(problem ? ".problem" : ".done")?.remove();
  shelf.append(node);
  const expire = () => (node.matches(":hover, :focus-within") ? setTimeout(expire, SHOWN_MS) : close());
  if (!problem) setTimeout(expire, SHOWN_MS);
}

/** Wait for a request and redraw. If it fails, say why and give `undefined`. */
export async function attempt(request) {
  try {
    return await request;
  } catch (error) {
    toast(error.message, { problem: true });
  } finally {
    refresh();
  }
}

/** `attempt` for a request that makes a version: say what changed, and offer to take it back. */
export async function amend(request) {
  const result = await attempt(request);
  if (!result) return;
  const number = result.number ?? result.version;
  const undo = () =>
    state.status.version > number
      ? toast("The model has changed again since. Go back from Versions instead.", { problem: true })
      : amend(api.post("undo", { to: number - 1 }));
  toast(result.summary, { undo: result.outcome !== "unchanged" && undo });
  return result;
}
