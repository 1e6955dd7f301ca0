// Pictures on their way into the model. They outlast the view, so leaving it loses none.

import { api } from "./api.js";
import { camera } from "./camera.js";
import { batches, fits } from "./files.js";
import { refresh, state } from "./state.js";
import { amend, attempt, toast } from "./toasts.js";
import { count, megabytes } from "./words.js";

const CAPTURE_GAP_MS = 150;

/** `expert` is the one that new pictures go to; budwood decides if it is empty. */
export const teaching = { expert: "" };

const lessons = new Map();
let queue = Promise.resolve();
let lastCapture = 0;

/** A class's `captured` pictures, as { file, picture }, and how many are `busy` being learned. */
export function lessonOf(name) {
  if (!lessons.has(name)) lessons.set(name, { captured: [], busy: 0 });
  return lessons.get(name);
}

export async function capture(name) {
  if (Date.now() - lastCapture < CAPTURE_GAP_MS) return;
  lastCapture = Date.now();
  const source = camera();
  const bytes = await attempt(api.picture(`sources/${source.id}/capture`));
  if (!bytes) return;
  const file = new File([bytes], `${source.name} ${new Date().toISOString()}.jpg`, { type: bytes.type });
  lessonOf(name).captured.push({ file, picture: URL.createObjectURL(file) });
}

export function discard(name, shots = lessonOf(name).captured) {
  for (const { picture } of shots) URL.revokeObjectURL(picture);
  lessonOf(name).captured = lessonOf(name).captured.filter((shot) => !shots.includes(shot));
  refresh();
}

export async function teachCaptured(name) {
  const shots = [...lessonOf(name).captured];
  if (
    await teachFiles(
      name,
      shots.map(({ file }) => file),
    )
  )
    discard(name, shots);
}

/** Resolves to whether every request succeeded. Lessons take turns, so each is placed knowing those before it. */
export function teachFiles(label, files) {
  const [lesson, expert] = [lessonOf(label), teaching.expert];
  lesson.busy += files.length;
  refresh();
  queue = queue
    .then(() => send(label, files, expert))
    .finally(() => {
      lesson.busy -= files.length;
      refresh();
    });
  return queue;
}

async function send(label, files, expert) {
  const limit = state.status.upload_limit;
  const tooLarge = files.filter((file) => !fits(file, limit));
  const problems = tooLarge.map(({ name }) => `${name} is larger than the limit of ${megabytes(limit)}`);
  let succeeded = true;
  for (const batch of batches(
    files.filter((file) => fits(file, limit)),
    limit,
  )) {
    const learned = await amend(api.upload("teach", { files: batch, label, expert }));
    if (learned) problems.push(...learned.skipped.map(({ error }) => error));
    else succeeded = false;
  }
  if (problems.length && succeeded) {
    toast(`Left out ${count(problems.length, "file")}: ${problems.slice(0, 3).join("; ")}`, { problem: true });
  }
  return succeeded;
}

window.addEventListener("beforeunload", (event) => {
  if ([...lessons.values()].some(({ captured, busy }) => captured.length || busy)) event.preventDefault();
});
