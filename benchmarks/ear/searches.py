"""Table 10: ways of choosing the second domain's adaptors, and the time that each takes to score a design."""

import functools
from collections.abc import Callable

import numpy as np

from benchmarks.data import Images
from benchmarks.ear.lessons import Tuning, accuracy_of, lesson_of, size_of
from benchmarks.ear.proxies import PROXIES, Proxies
from benchmarks.ear.study import DEFAULT, Rows, Setting, Study, capped, seconds
from budwood import Ear
from budwood.core.taps import Floats, Indices, Taps
from budwood.experts.designs import Design, Space
from budwood.experts.ear import EarExpert, held_out_rows
from budwood.experts.kernel import KernelExpert
from budwood.training.adaptors import Inputs
from budwood.training.search import search, spectral_scorer, train

SEARCHES = ("spectral", "random", "spectral, random points", *PROXIES)
PENALTIES = (0.3, 1, 3)  # for a million parameters, in standard deviations of a proxy over random designs
TUNING_SEED = 100
TIMED_DESIGNS = 10


def random_designs(space: Space, count: int, seed: int) -> list[Design]:
    return [space.decode(point) for point in np.random.default_rng(seed).random((count, len(space.variables)))]


def searched(name: str, penalty: float, taught: Images, taps: Taps, test: Images, seen: Taps, seed: int) -> dict:
    """The shipped expert, with only the choice of its design swapped."""
    row = {}

    def choose_and_train(space: Space, maps: tuple[Floats, ...], labels: Indices, recipe: Ear) -> tuple[Design, bytes]:
        inputs = Inputs(maps, labels)
        score = Proxies(maps, labels, seed).named(name) if name in PROXIES else spectral_scorer(inputs, seed)
        start = seconds()
        if name == "random":
            (design,) = random_designs(space, 1, seed)
        elif name == "spectral, random points":
            design = max(random_designs(space, recipe.candidates, seed), key=score)
        else:
            design = search(space, lambda d: score(d) - penalty * d.parameters, recipe.candidates, seed)
        row["search seconds"] = seconds() - start
        return design, train(design, inputs, recipe)

    expert, _ = EarExpert.fit(lesson_of(taught, taps, Ear(seed=seed), choose_and_train))
    return {"accuracy": accuracy_of(expert, seen, test), **size_of(expert), **row}


def penalty_of(study: Study, setting: Setting, name: str) -> float:
    """A proxy's weight on parameters: the best of three on a validation split of this setting's second domain."""

    def measure() -> Rows:
        whole, test = study.split(setting.second, TUNING_SEED, tuning=True)
        taught = capped(whole, study.scale.most_taught)
        taps, seen = study.encoder.taps(taught), study.encoder.taps(test)
        labels = lesson_of(taught, taps, Ear()).labels
        designs = random_designs(Space.of(taps.maps, len(taught.classes), Ear()), TIMED_DESIGNS, TUNING_SEED)
        spread = np.std(list(map(Proxies(taps.maps, labels, TUNING_SEED).named(name), designs)))
        weights = [factor * spread / 1e6 for factor in PENALTIES]
        rows = [{"weight": w} | searched(name, w, taught, taps, test, seen, TUNING_SEED) for w in weights]
        return {name: dict(zip(map(str, PENALTIES), rows, strict=True))}

    if name not in PROXIES:
        return 0
    tried = study.once("penalties", name, 0, measure)[name].values()
    return max(tried, key=lambda row: (row["accuracy"], row["weight"]))["weight"]


class Trial:
    """One split of one setting's second domain."""

    def __init__(self, study: Study, setting: Setting, seed: int, validating: Setting) -> None:
        self.study, self.setting, self.seed, self.validating = study, setting, seed, validating

    @functools.cached_property
    def split(self) -> tuple[Images, Images]:
        whole, test = self.study.split(self.setting.second, self.seed)
        return capped(whole, self.study.scale.most_taught), test

    @functools.cached_property
    def taps(self) -> tuple[Taps, ...]:
        if not self.study.scale.tuned_first:
            return tuple(map(self.study.encoder.taps, self.split))
        tuning = Tuning(self.study, self.study.split(self.setting.first, self.seed)[0], self.seed)
        return tuple(map(functools.partial(tuning.embed, tuning.through_adaptor()), self.split))

    def measure(self, name: str) -> Rows:
        (taught, test), final = self.split, Ear(form="final", seed=self.seed)
        if name == "finetune_all":
            tuning, test = Tuning(self.study, taught, self.seed), capped(test, self.study.scale.most_tested)
            tapped = tuning.through_adaptor()
            expert, _ = EarExpert.fit(lesson_of(taught, tuning.embed(tapped, taught), final))
            row = {"accuracy": accuracy_of(expert, tuning.embed(tapped, test), test), **size_of(expert)}
            row["parameters"] += sum(weight.numel() for weight in tapped.parameters() if weight.requires_grad)
        elif name in SEARCHES:
            penalty = penalty_of(self.study, self.validating, name)
            row = searched(name, penalty, taught, self.taps[0], test, self.taps[1], self.seed)
        else:
            expert, _ = (KernelExpert if name == DEFAULT else EarExpert).fit(lesson_of(taught, self.taps[0], final))
            row = {"accuracy": accuracy_of(expert, self.taps[1], test), **({} if name == DEFAULT else size_of(expert))}
        return {self.setting.name: {name: row}}


def run(study: Study, settings: tuple[Setting, ...], trial: int) -> None:
    names = [*SEARCHES, "finetune_final", DEFAULT, *["finetune_all"] * (trial < study.scale.tuning_trials)]
    for setting in settings if trial < study.scale.trials else ():
        measure = Trial(study, setting, trial, settings[0]).measure
        for name in names:
            study.once("searches", f"{setting.name}, {name}", trial, functools.partial(measure, name))


def time_scores(study: Study, setting: Setting, seed: int) -> Rows:
    """Every score on the same designs, in turns, with all of the second domain's training images."""
    taught = study.split(setting.second, seed)[0]
    taps = study.encoder.taps(taught)
    labels = lesson_of(taught, taps, Ear()).labels
    learned = ~held_out_rows(taps.late, labels)
    proxies = Proxies(taps[learned].maps, labels[learned], seed)
    scores: dict[str, Callable[[Design], float]] = {"spectral": spectral_scorer(proxies.inputs, seed)}
    scores |= {name: proxies.named(name) for name in PROXIES}
    times: dict[str, list[float]] = {name: [] for name in scores}
    for design in random_designs(Space.of(taps.maps, len(taught.classes), Ear()), 1 + TIMED_DESIGNS, seed):
        for name, score in scores.items():
            start = seconds()
            score(design)
            times[name].append(seconds() - start)
    means = {name: np.mean(values[1:]) for name, values in times.items()}  # the first warms up
    rows = {name: {"milliseconds": 1000 * t, "share of few_shot": t / means["few_shot"]} for name, t in means.items()}
    return {setting.name: rows}


def run_timing(study: Study, settings: tuple[Setting, ...], trial: int) -> None:
    for setting in settings if trial < study.scale.trials else ():
        study.once("timing", setting.name, trial, functools.partial(time_scores, study, setting, trial))
