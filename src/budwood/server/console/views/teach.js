// Naming classes, giving them pictures from files or the camera, and trying the result.

import { api } from "../api.js";
import { camera, cameraView } from "../camera.js";
import { addClass, className, classNames, dropDraft, pictureCount } from "../classes.js";
import { fill, h, show, sync } from "../dom.js";
import { acceptDrops, choose } from "../files.js";
import { capture, discard, lessonOf, teachCaptured, teachFiles, teaching } from "../lessons.js";
import { isTaught, refresh, state } from "../state.js";
import { attempt, toast } from "../toasts.js";
import { inspectExample, inspectPrediction, nearest, verdict } from "../why.js";
import { button, cardTitle, empty, heading, iconButton, menu, nameForm, spinner, thumbnail } from "../widgets.js";
import { count } from "../words.js";
import { liveAnswer } from "./live.js";

const PREVIEWS = 8;
const ENOUGH = 10; // pictures a class
const HOLD_MS = 350;

const filesOf = (found) => found.map(({ file }) => file);

/** One picture for a click, and one after another while it is held down. */
function captureButton(name, shortcut) {
  let [timer, held] = [null, false];
  const release = () => clearInterval(timer);
  const again = () => (node.isConnected ? ((held = true), capture(name)) : release());
  const node = button("Capture", () => (held ? (held = false) : capture(name)), {
    kind: "small hold",
    glyph: "camera",
    shortcut,
    title: "Hold to keep capturing",
    onpointerdown: () => (release(), (held = false), (timer = setInterval(again, HOLD_MS))),
    onpointerup: release,
    onpointerleave: release,
    onpointercancel: release,
    oncontextmenu: (event) => event.preventDefault(),
  });
  return node;
}

function exampleButton(example) {
  return h(
    "button.tile",
    { type: "button", onclick: () => inspectExample(example) },
    thumbnail(example.picture, example.source),
  );
}

/** A class's card. It lasts as long as the class does, so a held button stays under the finger. */
function classCard(name) {
  const [tally, examples, shots, actions, tools] = [
    h(".row"),
    h(".tiles.eight.one-row"),
    h(".tiles.eight"),
    h(".row"),
    h(".row"),
  ];
  const add = (found) => teachFiles(name, filesOf(found));
  const hint = h("p.dropzone", "Drop pictures of this class here");
  const tray = h(".tray.stack.tight", shots, actions);
  const node = h(
    "section.card.stack.class",
    { "aria-label": name },
    h("header.spread", h("h2", className(name)), tally),
  );
  node.append(examples, hint, tools, tray);
  let fetched = null;

  const shot = (one) =>
    h(
      ".shot",
      thumbnail(one.picture, "Captured picture"),
      iconButton("close", "Discard", () => discard(name, [one])),
    );

  function drawTally({ total, busy }) {
    if (busy) return spinner(`Learning ${count(busy, "picture")}…`);
    if (total) return h("span.muted.small", count(total, "picture"), total < ENOUGH && ` · add ${ENOUGH - total} more`);
    return iconButton("close", `Remove class ${name}`, () => (discard(name), dropDraft(name)));
  }

  async function update(place) {
    const [{ captured, busy }, total] = [lessonOf(name), pictureCount(name)];
    show(tally, { total, busy }, drawTally);
    show(tools, [place, Boolean(camera())], () =>
      h(
        ".row",
        button("Add pictures", () => choose(add), { kind: "small", glyph: "picture" }),
        camera() && captureButton(name, place < 9 && String(place + 1)),
      ),
    );
    sync(shots, captured, shot, (one) => one.picture);
    show(actions, !busy && captured.length, (number) =>
      h(
        ".row",
        button(`Learn ${count(number, "picture")}`, () => teachCaptured(name), { kind: "primary small" }),
        button("Discard all", () => discard(name), { kind: "quiet small" }),
      ),
    );
    tray.hidden = !captured.length;
    hint.hidden = total > 0;
    const holdings = JSON.stringify(state.status.experts.map(({ classes }) => pictureCount(name, classes)));
    if (fetched === holdings) return;
    sync(examples, total ? (await api.get("examples", { label: name, limit: PREVIEWS })).examples : [], exampleButton);
    fetched = holdings;
  }

  return { node: acceptDrops(node, add), update };
}

function trial() {
  const result = h(".stack");
  const hint = h("p.muted.small");
  const pick = button("Choose a picture", () => choose(test, { multiple: false }), { kind: "small", glyph: "picture" });
  let picture = null;

  async function test([found]) {
    if (!found) return;
    const { file } = found;
    fill(result, spinner("Looking…"));
    const [prediction] = (await attempt(api.upload("predict", { files: file }))) ?? [];
    if (!prediction?.label) return fill(result, prediction && h("p.problem", prediction.error));
    URL.revokeObjectURL(picture);
    picture = URL.createObjectURL(file);
    const request = api.upload("nearest", { file });
    const correct = async () => {
      const label = await inspectPrediction({ ...prediction, picture }, request);
      if (label) await teachFiles(label, [file]);
    };
    fill(
      result,
      h(".tried", thumbnail(picture, file.name), verdict(prediction)),
      h(".spread", h("bdi.note", file.name), button("Correct it", correct, { kind: "small", glyph: "edit" })),
      nearest(request),
    );
  }

  function update() {
    pick.disabled = !isTaught();
    fill(hint, isTaught() ? "Drop a picture here to see its answer. It is not learned." : "Teach some pictures first.");
  }

  return { node: acceptDrops(h("section.card.stack.trial", cardTitle("Try it", pick), hint, result), test), update };
}

/** Teach each picture as the class that its folder is named for. */
function teachFolders(found) {
  const folders = Map.groupBy(
    found.filter(({ folder }) => folder?.trim()),
    ({ folder }) => addClass(folder),
  );
  if (!folders.size)
    toast("No pictures were found. Choose a folder with one folder for each class.", { problem: true });
  for (const [name, files] of folders) teachFiles(name, filesOf(files));
}

function expertMenu(names) {
  if (!names.includes(teaching.expert)) teaching.expert = "";
  const options = [["", "Decide for me"], ...names.map((name) => [name, name])];
  return menu("Expert", options, teaching.expert, (name) => (teaching.expert = name));
}

export function teach(signal) {
  const [view, answer, tryIt] = [cameraView(signal), liveAnswer(signal), trial()];
  const [list, experts, cards] = [h(".stack.loose"), h("div"), new Map()];
  const cameraCard = h("section.card.stack.preview", view.header, view.screen, answer.node);
  const steps = "Name the things to tell apart, such as “good” and “cracked”. Then give each about ten pictures.";
  const welcome = empty("teach", "Start with two classes", steps);
  const form = nameForm({ label: "Name of a new class", action: "Add class", kind: "primary" }, (name) => {
    addClass(name);
    refresh();
  });
  const folders = button("Add class folders", () => choose(teachFolders, { folder: true }), {
    kind: "quiet desktop",
    glyph: "folder",
    title: "A folder that holds one folder of pictures for each class",
  });
  const adding = acceptDrops(h("section.card.stack", welcome, h(".row.adding", form, folders)), teachFolders);

  async function update() {
    const names = classNames();
    for (const name of cards.keys()) if (!names.includes(name)) cards.delete(name);
    for (const name of names) if (!cards.has(name)) cards.set(name, classCard(name));
    sync(list, names, (name) => cards.get(name).node);
    show(experts, state.status.experts.length > 1 && state.status.experts.map(({ name }) => name), expertMenu);
    welcome.hidden = names.length > 0;
    cameraCard.hidden = !camera();
    view.update();
    answer.draw();
    tryIt.update();
    await Promise.all(names.map((name, place) => cards.get(name).update(place)));
  }

  function key({ key }) {
    const name = camera() && /^[1-9]$/.test(key) && classNames()[key - 1];
    if (name) capture(name);
    return Boolean(name);
  }

  const node = h(
    ".stack.loose",
    heading("Teach", "Show budwood a few pictures of each class. It learns them in seconds.", experts),
    h(".columns.teach", h(".stack.loose", adding, list), h(".stack.loose.side", cameraCard, tryIt.node)),
  );
  return { node, update, key };
}
