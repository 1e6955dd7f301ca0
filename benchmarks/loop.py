"""Table L: accuracy, routing, alarm delay and false alarms of the watch loop. It is never told the task."""

import numpy as np

import budwood
from benchmarks.data import TASKS
from benchmarks.harness import Bench
from benchmarks.streams import Stream, six_task_stream


class BestExperts:
    """Whether a frame is got right by the expert that is best on its whole task, at the present version."""

    def __init__(self, model: budwood.Model, stream: Stream) -> None:
        self._model, self._stream = model, stream
        self._right: dict[tuple[str, str], dict[int, bool]] = {}
        self._best: dict[str, dict[int, bool]] = {}

    def changed(self, experts: set[str]) -> None:
        self._right = {key: right for key, right in self._right.items() if key[0] not in experts}
        self._best = {}

    def right(self, frame: int) -> bool:
        task = self._stream.tasks[frame]
        if task not in self._best:
            scored = [self._score(expert.name, task) for expert in self._model.status().experts]
            self._best[task] = max(scored, key=lambda right: sum(right.values()))
        return self._best[task][frame]

    def _score(self, expert: str, task: str) -> dict[int, bool]:
        if (expert, task) not in self._right:
            rows = [row for row, name in enumerate(self._stream.tasks) if name == task]
            images = self._stream.frames.take(rows)
            answers = self._model.predict(list(images.paths), expert=expert)
            self._right[expert, task] = {r: a.label == y for r, a, y in zip(rows, answers, images.labels, strict=True)}
        return self._right[expert, task]


def run_stream(bench: Bench, seed: int) -> list[int]:
    """Record L1 and L2, and give the frames from each new task's start to its alarm."""
    stream = six_task_stream(seed, bench.tuning)
    right, best_right, alarms, answered = [], [], [], []

    def oracle(questions: list[budwood.Question]) -> list[str]:
        answered.extend(questions)
        return [stream.frames.labels[question.frame] for question in questions]

    with bench.model(stream.taught) as model:
        best = BestExperts(model, stream)
        known = {expert.name: expert for expert in model.status().experts}
        for event in model.watch(stream.frames.paths, oracle=oracle):
            if event.kind == "prediction":
                right.append(event.prediction.label == stream.frames.labels[event.frame])
                best_right.append(best.right(event.frame))
            elif event.kind == "change":
                alarms.append(event.frame)
            elif event.kind == "learned":
                before, known = known, {expert.name: expert for expert in model.status().experts}
                best.changed({event.learned.expert, *(name for name in known if known[name] != before.get(name))})
    bench.record("L1 accuracy over the stream", np.mean(right))
    bench.record("L1 answers", len(answered))
    bench.record("L1 alarms", len(alarms))
    bench.record("L1 experts", len(known))
    bench.record("L2 points lost to routing", 100 * (np.mean(best_right) - np.mean(right)))
    starts = [stream.tasks.index(task) for task in TASKS[1:]]
    return [min(alarm for alarm in [*alarms, len(right)] if alarm >= start) - start + 1 for start in starts]


def false_alarms(bench: Bench, seed: int) -> None:
    alarms = frames = 0
    for task in TASKS:
        taught, rest = bench.load(task).shuffled(seed).first_of_each(10)
        with bench.model(taught) as model:
            alarms += sum(event.kind == "change" for event in model.watch(rest.paths, learn=False))
        frames += len(rest)
    bench.record("L5 false alarms", alarms)
    bench.record("L5 frames watched", frames)


def main() -> None:
    bench = Bench("loop", __doc__, seeds=3)
    delays = []
    for seed in bench.seeds:
        delays += run_stream(bench, seed)
        false_alarms(bench, seed)
    bench.record("L4 frames to an alarm, median", np.median(delays))
    bench.record("L4 frames to an alarm, worst", max(delays))
    bench.report()


if __name__ == "__main__":
    main()
