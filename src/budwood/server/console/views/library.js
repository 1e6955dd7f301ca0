// What the model knows: classes, experts and the pictures behind them.

import { api } from "../api.js";
import { className, pictureCount, spelledIn, taughtClasses } from "../classes.js";
import { askName, confirm } from "../dialogs.js";
import { h, show, sync } from "../dom.js";
import { isTaught, refresh, state } from "../state.js";
import { amend } from "../toasts.js";
import { inspectExample } from "../why.js";
import { button, cardTitle, empty, heading, iconButton, link, menu, meter, tag, tile } from "../widgets.js";
import { count, megabytes, percent } from "../words.js";

const PAGE = 48;
const CLASS = { noun: "class", path: "classes", names: taughtClasses };
const EXPERT = { noun: "expert", path: "experts", names: () => state.status.experts.map(({ name }) => name) };

async function rename({ noun, path, names }, name) {
  const others = names().filter((other) => other !== name);
  const field = { label: "New name", action: "Rename", value: name, options: others };
  const to = await askName(`Rename “${name}”`, `Give it the name of another ${noun} to merge the two.`, field);
  if (!to || to === name) return;
  const existing = spelledIn(others, to);
  const text = `The pictures of “${name}” will belong to “${existing}”. You can undo this.`;
  if (existing && !(await confirm(`Merge into “${existing}”?`, text, "Merge", "primary"))) return;
  await amend(api.post(`${path}/rename`, { name, to }));
}

async function forget({ noun, path }, name) {
  const text = `The ${noun} and its pictures leave the model. You can undo this.`;
  if (await confirm(`Forget “${name}”?`, text, "Forget")) await amend(api.post(`${path}/forget`, { name }));
}

const tools = (kind, name) =>
  h(
    ".tools",
    iconButton("edit", `Rename or merge ${kind.noun} ${name}`, () => rename(kind, name)),
    iconButton("remove", `Forget ${kind.noun} ${name}`, () => forget(kind, name)),
  );

const classRow = ([name, total]) =>
  h("li.line", h("span.grow", className(name)), h("span.muted.small", count(total, "picture")), tools(CLASS, name));

function expertRow({ name, classes, held_out_accuracy: accuracy, provisional, design }) {
  const known = Object.entries(classes).map(([label, total]) =>
    h("span.small", className(label), " ", h("span.muted", total || "borrowed")),
  );
  const few = provisional && tag("Needs more pictures", "warn");
  const score =
    accuracy === null ? "Too few pictures to score" : `${percent(accuracy)} right, with each picture left out in turn`;
  return h(
    "li.stack.tight",
    h(".line", h(".row.grow", h("strong", h("bdi", name)), few), tools(EXPERT, name)),
    accuracy !== null && meter(accuracy, "var(--accent)"),
    h("p.muted.small", score),
    h(".row.wide", known),
    design && h("details", h("summary.small", "Design"), h("pre", design)),
  );
}

export function library() {
  const [classes, experts, filters, tiles, footer] = [h("ul.list"), h("ul.list"), h("div"), h(".tiles"), h("div")];
  const about = h("div");
  const filter = { label: "", expert: "" };
  let pages = 1;

  function drawFilters([labels, names]) {
    const choice = (title, field, values) =>
      menu(title, [["", "All"], ...values.map((value) => [value, value])], filter[field], (value) => {
        [filter[field], pages] = [value, 1];
        refresh();
      });
    return h(".row", choice("Class", "label", labels), choice("Expert", "expert", names));
  }

  function drawFooter([shown, total]) {
    const more = shown < total && button("Show more", () => ((pages += 1), refresh()), { kind: "small" });
    return h(
      ".row",
      more,
      h("span.muted.small", total ? `${shown} of ${count(total, "picture")}` : "No pictures match."),
    );
  }

  async function update() {
    const [labels, names] = [CLASS.names(), EXPERT.names()];
    if (!labels.includes(filter.label)) filter.label = "";
    if (!names.includes(filter.expert)) filter.expert = "";
    const query = Object.fromEntries(Object.entries(filter).filter(([, value]) => value));
    const page = (_, number) => api.get("examples", { ...query, offset: number * PAGE, limit: PAGE });
    const found = await Promise.all(Array.from({ length: pages }, page));
    const examples = found.flatMap((one) => one.examples);
    known.hidden = !isTaught();
    nothing.hidden = isTaught();
    sync(
      classes,
      labels.map((name) => [name, pictureCount(name)]),
      classRow,
    );
    sync(experts, state.status.experts, expertRow);
    show(filters, [labels, names], drawFilters);
    sync(tiles, examples, (example) => tile(example, example.expert, () => inspectExample(example)));
    show(footer, [examples.length, found[0].total], drawFooter);
    show(about, `${megabytes(state.status.size)} on disk · encoder “${state.status.encoder}”`, (text) =>
      h("span.note", text),
    );
  }

  const card = (title, text, list) => h("section.card.stack.tight", cardTitle(title), h("p.muted.small", text), list);
  const known = h(
    ".stack.loose",
    h(
      ".columns.even.ragged",
      card("Classes", "The answers that budwood can give.", classes),
      card("Experts", "Each knows one situation, such as daylight or dusk.", experts),
    ),
    h("section.card.stack.examples", cardTitle("Taught pictures", filters), tiles, footer),
  );
  const invitation = "Classes, experts and their pictures appear here once you have taught some.";
  const nothing = h(".card", empty("library", "Nothing taught yet", invitation, link("Teach it", "teach", "primary")));
  return {
    node: h(".stack.loose", heading("Library", "Everything that budwood knows.", about), known, nothing),
    update,
  };
}
