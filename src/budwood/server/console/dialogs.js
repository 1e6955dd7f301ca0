// Modal dialogs. Each resolves to what was chosen, or to undefined if it was closed.

import { addClass, className, classNames } from "./classes.js";
import { h } from "./dom.js";
import { button, iconButton, nameForm } from "./widgets.js";

/** `content` is given the function that closes the dialog with a result. */
export function dialog(title, content, kind = "") {
  return new Promise((resolve) => {
    const close = (result) => {
      node.close();
      resolve(result);
    };
    const node = h(
      "dialog",
      {
        class: kind,
        "aria-label": title,
        onclose: () => (node.remove(), resolve()),
        onpointerdown: ({ target }) => target === node && close(),
      },
      h(
        ".stack",
        h(
          "header.spread",
          h("h2", title),
          iconButton("close", "Close", () => close()),
        ),
        content(close),
      ),
    );
    document.body.append(node);
    node.showModal();
  });
}

export function confirm(title, text, action, kind = "danger") {
  return dialog(title, (close) => [
    h("p.muted", text),
    h(
      ".row.end",
      button("Cancel", () => close(), { autofocus: true }),
      button(action, () => close(true), { kind }),
    ),
  ]);
}

/** `field` is as for `nameForm`. */
export function askName(title, text, field) {
  return dialog(title, (close) => {
    const form = nameForm({ kind: "primary", ...field }, close);
    const input = form.querySelector("input");
    input.autofocus = true;
    input.select();
    return [h("p.muted", text), form];
  });
}

/** A button for each class, and a field for a new one. */
export function classChoices(choose, except) {
  const names = classNames().filter((name) => name !== except);
  return [
    h(
      ".choices.classes",
      names.map((name) => button(className(name), () => choose(name))),
    ),
    nameForm({ label: "A new class", action: "Use" }, (name) => choose(addClass(name))),
  ];
}
