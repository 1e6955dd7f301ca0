"""Table A: accuracy on one set, on two sets routed, from ten images a class, and after later tasks."""

import numpy as np

import budwood
from benchmarks.data import PACS, TASKS, Images
from benchmarks.harness import Bench


def accuracy(model: budwood.Model, test: Images, expert: str | None = None) -> float:
    """With `expert`, an answer is right only if that expert gave it."""
    answers = model.predict(list(test.paths))
    return np.mean(
        [a.label == label and expert in (None, a.expert) for a, label in zip(answers, test.labels, strict=True)]
    )


def routed(bench: Bench, row: str, first: tuple[Images, Images], second: tuple[Images, Images]) -> None:
    with bench.model(first[0], second[0]) as model:
        bench.record(f"{row}, routed", np.mean([accuracy(model, first[1]), accuracy(model, second[1])]))
        bench.record(f"{row}, experts made", len(model.status().experts))
    with bench.model() as model:
        parts = {"first": first, "second": second}
        for name, (train, _) in parts.items():
            model.teach(train.paths, train.labels, expert=name)
        bench.record(f"{row}, strict", np.mean([accuracy(model, test, name) for name, (_, test) in parts.items()]))


def main() -> None:
    bench = Bench("accuracy", __doc__, seeds=5)
    for seed in bench.seeds:
        sets = {name: bench.load(name).split(seed) for name in (*TASKS, "webcam")}
        for row, name in (("A1", "photo"), ("A2", "sketch"), ("A3", "amazon")):
            with bench.model(sets[name][0]) as model:
                bench.record(f"{row} {name}", accuracy(model, sets[name][1]))

        routed(bench, "A4 photo then sketch", sets["photo"], sets["sketch"])
        routed(bench, "A5 amazon then webcam", sets["amazon"], sets["webcam"])
        train, test = sets["amazon"]
        halves = [(train.only(half), test.only(half)) for half in (train.classes[:16], train.classes[16:])]
        routed(bench, "A6 split classes", *halves)

        few = []
        for name in PACS:
            with bench.model(sets[name][0].first_of_each(10)[0]) as model:
                few.append(accuracy(model, sets[name][1]))
        bench.record("A7 ten images a class", np.mean(few))

        with bench.model(*(sets[name][0] for name in TASKS)) as model:
            bench.record(
                "A8 points lost on photo",
                100 * (bench.rows["A1 photo"][-1] - accuracy(model, sets["photo"][1])),
            )
            bench.record("A8 experts made", len(model.status().experts))
    bench.report()


if __name__ == "__main__":
    main()
