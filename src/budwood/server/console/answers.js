// The open questions. An answer takes effect on the page at once, and reaches the server in the order given.

import { api } from "./api.js";
import { attempt } from "./toasts.js";

const sending = new Set(); // questions that are closed here but perhaps not yet on the server
const steps = [];
let questions = [];
let queue = Promise.resolve();

/** Fetches wait in the same line as answers, so a list never brings back a question that was just answered. */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

const fetchQuestions = async () => (questions = await api.get("questions"));

export const loadQuestions = () => inTurn(fetchQuestions);

/** Lists of alike questions, oldest change first. */
export function openGroups() {
  const open = questions.filter(({ id }) => !sending.has(id));
  const known = [...Map.groupBy(questions, ({ change, group }) => `${change} ${group}`).values()];
  return known.map((group) => group.filter((question) => open.includes(question))).filter((group) => group.length);
}

/** What `undo` would take back: { closed, label } for an answer or a skip, and `change` too for a dismissal. */
export const lastStep = () => steps.at(-1);

function take(step, request) {
  steps.push(step);
  for (const { id } of step.closed) sending.add(id);
  const work = async () => {
    try {
      await request();
      questions = questions.filter(({ id }) => !step.closed.some((closed) => closed.id === id));
    } catch (error) {
      if (steps.includes(step)) steps.splice(steps.indexOf(step), 1);
      throw error;
    } finally {
      for (const { id } of step.closed) sending.delete(id);
    }
  };
  attempt(inTurn(work));
}

/** A `label` of null skips them. */
export function answer(closed, label) {
  const answers = Object.fromEntries(closed.map(({ id }) => [id, label]));
  take({ closed, label }, () => api.post("answers", { answers }));
}

export function dismiss(change) {
  const closed = openGroups()
    .flat()
    .filter((question) => question.change === change);
  take({ closed, change }, () => api.post(`changes/${change}/dismiss`));
}

/** Take back a step, by default the last. Resolves once its questions are open again. */
export function undo(step = lastStep()) {
  const same = steps.findIndex((other) => other === step || (step.change && other.change === step.change));
  if (same >= 0) steps.splice(same, 1);
  const work = async () => {
    if (step.change) await api.delete(`changes/${step.change}/dismiss`);
    else for (const { id } of step.closed) await api.delete(`answers/${id}`);
    await fetchQuestions();
  };
  return attempt(inTurn(work));
}
