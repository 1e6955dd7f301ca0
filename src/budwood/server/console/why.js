// Why a picture got its answer: the taught examples that are most like it.

import { api } from "./api.js";
import { className, colourOf } from "./classes.js";
import { classChoices, dialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { amend } from "./toasts.js";
import { button, meter, spinner, tag, tile } from "./widgets.js";
import { percent } from "./words.js";

const MOST_NEAREST = 4;

/** Fills itself when `request` answers. The example with digest `except` is left out. */
export function nearest(request, except) {
  const tiles = h(".tiles.four", spinner("Looking…"));
  request.then(
    (found) => {
      const others = found.filter((example) => example.digest !== except).slice(0, MOST_NEAREST);
      fill(tiles, others.length ? others.map((e) => tile(e, e.expert)) : h("p.muted", "There are none yet."));
    },
    (error) => fill(tiles, h("p.muted", error.message)),
  );
  return h("section.stack.tight.nearest", h("h3", "Most like these taught pictures"), tiles);
}

export const familiarity = ({ unfamiliar }) => (unfamiliar ? tag("Unfamiliar", "warn") : tag("Familiar", "good"));

/** A prediction in words and a bar. */
export function verdict(prediction) {
  const { label, guess, confidence, expert, novelty } = prediction;
  const fact = (name, ...value) => h("div", h("dt", name), h("dd", value));
  return h(
    ".verdict.stack.tight",
    h(".spread", h("strong", className(label)), h("span.figure", percent(confidence), h("small.muted", " sure"))),
    meter(confidence, colourOf(label)),
    h(
      "dl.facts",
      guess && fact("Best guess", className(guess)),
      fact("Expert", h("bdi", expert)),
      fact("Novelty", novelty.toFixed(1), " ", familiarity(prediction)),
    ),
  );
}

/** A picture beside its nearest examples. Resolves to a class, or to what one of the `actions` closes it with. */
function inspect(title, { picture, source, digest }, about, request, prompt, { except, actions } = {}) {
  const content = (close) => [
    h(
      ".pair",
      h("figure", h("img.large", { src: picture, alt: "The picture" }), h("figcaption.note", h("bdi", source))),
      h(
        ".stack.loose",
        about,
        nearest(request, digest),
        h("section.stack.tight", h("h3", prompt), classChoices(close, except), actions?.(close)),
      ),
    ),
  ];
  return dialog(title, content, "wide");
}

/** Resolves to the class that a person says a predicted picture has. */
export const inspectPrediction = (prediction, request) =>
  inspect("Why this answer", prediction, verdict(prediction), request, "Correct or confirm it: this picture is");

/** Show a taught picture, and move or remove it if asked. */
export async function inspectExample(example) {
  const { digest, label, expert } = example;
  const about = h("p", "Taught as ", h("strong", className(label)), " to expert ", h("bdi", expert));
  const remove = Symbol();
  const actions = (close) =>
    h(
      ".row",
      button("Remove this picture", () => close(remove), { kind: "quiet danger", glyph: "remove" }),
    );
  const request = api.get("nearest", { digest });
  const choice = await inspect("Taught picture", example, about, request, "Move it to", { except: label, actions });
  if (choice === remove) await amend(api.delete(`examples/${digest}`));
  else if (choice) await amend(api.patch(`examples/${digest}`, { label: choice }));
}
