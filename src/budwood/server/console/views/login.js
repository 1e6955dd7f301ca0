// Signing in with the server's token.

import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { refresh } from "../state.js";
import { attempt } from "../toasts.js";
import { empty } from "../widgets.js";

/** Sign in with a link's `#token=…`, and take it out of the address bar. False if there is none. */
export async function useTokenInAddress() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token === undefined) return false;
  history.replaceState(null, "", location.pathname);
  await attempt(api.post("login", { token }));
  return true;
}

export function login() {
  const problem = h("p.problem", { role: "alert" });
  const input = h("input", {
    type: "password",
    placeholder: "Token",
    "aria-label": "Token",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
  });

  function onsubmit(event) {
    event.preventDefault();
    api.post("login", { token: input.value.trim() }).then(refresh, (error) => {
      fill(problem, error.message);
      input.select();
    });
  }

  const form = h("form.field", { onsubmit }, input, h("button.primary", "Sign in"));
  const text = "Enter this server's token. It is in your settings, or at the end of the link printed at start-up.";
  return { node: h(".card.narrow", empty("lock", "Sign in", text, h(".stack.tight", form, problem))) };
}
