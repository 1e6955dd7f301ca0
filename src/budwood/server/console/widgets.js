// The small parts that views are made of.

import { className } from "./classes.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

const LONGEST_NAME = 200;

/** `kind` is a list of classes such as "primary small"; `shortcut` is shown, and the view acts on it. */
export function button(content, onclick, { kind = "", glyph, shortcut, ...attributes } = {}) {
  return h(
    "button",
    { type: "button", class: kind, onclick, "aria-keyshortcuts": shortcut, ...attributes },
    glyph && icon(glyph),
    content && h("span", content),
    shortcut && h("kbd", { "aria-hidden": "true" }, shortcut),
  );
}

export const iconButton = (glyph, label, onclick) =>
  button(null, onclick, { kind: "quiet square", glyph, "aria-label": label, title: label });

export const link = (text, view, kind = "") => h("a", { class: `button ${kind}`, href: `#${view}` }, text);

export const tag = (text, tone = "") => h("span", { class: `tag ${tone}` }, text);

export const spinner = (text) => h("span.busy", h("span.spinner"), text);

export const heading = (title, text, ...actions) =>
  h("header.heading", h("div", h("h1", title), h("p.muted", text)), h(".row", actions));

export const cardTitle = (title, ...actions) => h("header.spread", h("h2", title), h(".row", actions));

export const empty = (glyph, title, text, ...actions) =>
  h(".empty", icon(glyph), h("h2", title), h("p.muted", text), h(".row", actions));

export const failure = (error, retry) =>
  empty("alert", "This could not be loaded", error.message, retry && button("Try again", retry));

export const thumbnail = (picture, alt = "") => h("img.thumb", { src: picture, alt, title: alt, loading: "lazy" });

/** A picture with its class and a note under it; a button if there is an `onclick`. */
export function tile({ picture, label, source }, note, onclick) {
  const content = [thumbnail(picture, source), className(label), note && h("span.note", note)];
  return onclick ? h("button.tile", { type: "button", onclick }, content) : h(".tile", content);
}

/** A one-line form for a name, which is cleared once `use` has it. */
export function nameForm({ label, action, value = "", options = [], kind = "" }, use) {
  const list = options.length
    ? h(
        "datalist",
        { id: "names" },
        options.map((name) => h("option", { value: name })),
      )
    : null;
  const input = h("input", {
    value,
    list: list?.id,
    placeholder: label,
    "aria-label": label,
    maxlength: LONGEST_NAME,
    required: true,
    pattern: ".*\\S.*",
    dir: "auto",
    autocomplete: "off",
    autocapitalize: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = input.value;
    input.value = "";
    use(name);
  };
  return h("form.field", { onsubmit }, input, list, h("button", { class: kind }, action));
}

/** A labelled menu of [value, text] pairs. */
export function menu(label, options, chosen, choose) {
  const select = h(
    "select",
    { "aria-label": label, onchange: () => choose(select.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return h("label.menu", h("span.muted", label), select);
}

export const meter = (share, colour) =>
  h(".meter", h("span", { css: { width: `${100 * share}%`, "--colour": colour } }));
