"""Table 11: two domains taught in turn on all their training images, through the public model."""

import dataclasses
import functools

import numpy as np
from sklearn.metrics import f1_score

import budwood
from benchmarks.accuracy import accuracy
from benchmarks.data import Images
from benchmarks.ear.metrics import auroc
from benchmarks.ear.study import DEFAULT, Rows, Setting, Study


def measure(study: Study, setting: Setting, seed: int, method: budwood.Ear | None) -> Rows:
    (first, old), (second, new) = (study.split(domain, seed) for domain in (setting.first, setting.second))
    shared, row = first.classes == second.classes, {}

    def novelty(paths: tuple[str, ...]) -> np.ndarray:
        return np.array([answer.novelty for answer in model.predict(list(paths))])

    def forced(test: Images) -> float:
        answers = model.predict(list(test.paths), expert="second")
        return np.mean([answer.label == label for answer, label in zip(answers, test.labels, strict=True)])

    tuned = method and study.scale.tuned_first and dataclasses.replace(method, fine_tune=study.scale.fine_tune)
    with study.model() as model:
        model.teach(first.paths, first.labels, expert="first", method=tuned or method)
        row["first alone"] = accuracy(model, old)
        familiar = novelty(old.paths)
        strange = [study.split(domain, seed)[1] for domain in (setting.second, *setting.others)]
        row["AUROC"] = np.mean([auroc(familiar, novelty(test.paths)) for test in strange])

        model.teach(second.paths, second.labels, expert="second", method=method)
        row["new to new"] = forced(new)
        row |= {"new to old": forced(old)} if shared else {}
        chosen = [answer.expert for answer in model.predict(list((old + new).paths))]
        row["routing macro-F1"] = f1_score(["first"] * len(old) + ["second"] * len(new), chosen, average="macro")
        row["routed, strict"] = np.mean([accuracy(model, old, "first"), accuracy(model, new, "second")])
        row |= {"routed, class only": np.mean([accuracy(model, old), accuracy(model, new)])} if shared else {}
        if method:
            sizes = [expert.design.split(" parameters")[0].split()[-1] for expert in model.status().experts]
            row["parameters"] = np.mean([int(size.replace(",", "")) for size in sizes])
    return {setting.name: {"ear" if method else DEFAULT: row}}


def run(study: Study, settings: tuple[Setting, ...], trial: int) -> None:
    for setting in settings if trial < study.scale.trials else ():
        for name, method in (("ear", budwood.Ear(seed=trial)), ("default", None)):
            job = functools.partial(measure, study, setting, trial, method)
            study.once("domains", f"{setting.name}, {name}", trial, job)
