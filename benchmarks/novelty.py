"""Table N: telling strange images from familiar ones, and the calibration of confidence."""

import numpy as np
from sklearn.metrics import roc_auc_score

import budwood
from benchmarks.data import PACS, Images
from benchmarks.harness import Bench

Answers = list[budwood.Prediction]


def auroc(familiar: Answers, strange: Answers) -> float:
    return roc_auc_score([0] * len(familiar) + [1] * len(strange), [answer.novelty for answer in familiar + strange])


def flagged(answers: Answers) -> float:
    return np.mean([answer.unfamiliar for answer in answers])


def calibration_error(answers: Answers, test: Images) -> float:
    """Expected calibration error over 15 equal bins."""
    confidence = np.array([answer.confidence for answer in answers])
    right = np.array([answer.label == label for answer, label in zip(answers, test.labels, strict=True)])
    return np.abs(np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - right)).sum() / len(test)


def main() -> None:
    bench = Bench("novelty", __doc__, seeds=5)

    def answers(train: Images, *tests: Images) -> list[Answers]:
        with bench.model(train) as model:
            return [model.predict(list(test.paths)) for test in tests]

    for seed in bench.seeds:
        sets = {name: bench.load(name).split(seed) for name in (*PACS, "amazon", "webcam", "trash")}
        familiar, *others = answers(sets["photo"][0], *(sets[name][1] for name in PACS))
        bench.record("N1 photo against the other styles", np.mean([auroc(familiar, other) for other in others]))
        bench.record("N5 strange images of N1 flagged", np.mean([flagged(other) for other in others]))
        bench.record("N2 amazon against webcam", auroc(*answers(*sets["amazon"], sets["webcam"][1])))

        train, test = sets["amazon"]
        first, second = train.classes[:16], train.classes[16:]
        familiar, strange = answers(train.only(first), test.only(first), test.only(second))
        bench.record("N3 split classes", auroc(familiar, strange))
        bench.record("N5 strange images of N3 flagged", flagged(strange))
        bench.record("N5 familiar flagged, split classes, all", flagged(familiar))

        train, test = sets["trash"]
        kept = {label: set(train.classes) - {label} for label in train.classes}
        aurocs = [auroc(*answers(train.only(rest), test.only(rest), test.only([out]))) for out, rest in kept.items()]
        bench.record("N4 TrashNet, a class left out", np.mean(aurocs))

        for name in ("photo", "sketch", "amazon"):
            train, test = sets[name]
            for size, lesson in (("ten a class", train.first_of_each(10)[0]), ("all", train)):
                (familiar,) = answers(lesson, test)
                bench.record(f"N5 familiar flagged, {name}, {size}", flagged(familiar))
                bench.record(f"N6 calibration error, {name}, {size}", calibration_error(familiar, test))
    bench.report()


if __name__ == "__main__":
    main()
