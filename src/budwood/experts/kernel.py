"""The default expert: a closed-form kernel head, with novelty from familiar images alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from budwood.core.pipeline import one_thread
from budwood.core.taps import Arrays, Floats, Indices, Taps, project, softmax, squared_distances, take_turns
from budwood.experts.contract import Expert, Judgement, Lesson
from budwood.novelty.confidence import fit_sharpness
from budwood.novelty.copies import copy_groups
from budwood.novelty.scene import Scene, held_out_scene_scores
from budwood.novelty.tail import Tail, standardiser

MOST_ANCHORS = 2048
MOST_CALIBRATION = 1024
CHUNK = 512
WIDTH = 0.7  # the kernel is exp(-WIDTH) at the mean squared distance between examples
LEAST_SPREAD = 0.02
BALANCE = 0.3  # the score of a class with n examples is scaled by n ** -BALANCE, so that rare classes are heard

# A fixed camera is so steady that another JPEG quality, or a tenth less light, stands out statistically. Such
# things move the taps by less than these distances, and within them an image is never strange.
HARMLESS_EARLY = 0.05
HARMLESS_LATE = 0.1
UNRELATED_LATE = 0.25  # further than this from every example, the allowance for the scene lapses

# The three raw scores: scene distance, nearest example over the spread, and minus the top class score.
PRIOR_SPREAD = np.array([0.3, 0.1, 0.15])
RAW_OF_ONE_IMAGE = np.array([[7.0, 6.0, -0.1], [8.0, 9.0, 0.0]])  # stands in where nothing can be held out


@dataclass(frozen=True, eq=False)
class KernelExpert(Expert):
    """Ridge regression with a Gaussian kernel on the late taps.

    It has no epochs and no learning rate. An image is strange if its early taps are far from the
    scene, or if it is both far from every example and weakly claimed by every class.
    """

    method = "kernel"

    classes: tuple[str, ...]
    distinct: int
    grain: float
    own_anchors: int  # anchors after these are borrowed, and do not make an image familiar
    spread: float  # root-mean-square distance between anchors
    sharpness: Floats  # (classes,), from scores to calibrated logits
    centre: Floats  # (l,)
    anchors: Floats  # (m, l), less the centre
    norms: Floats  # (m,), squared
    weights: Floats  # (classes, m)
    scene: Scene
    standard: Floats  # (2, 3): centre and spread of the raw scores
    tail: Tail
    scene_tail: Tail

    def judge(self, taps: Taps) -> Judgement:
        late = taps.late - self.centre
        distances = np.maximum(np.vecdot(late, late)[:, None] + self.norms - 2 * project(late, self.anchors), 0)
        scores = project(_kernel(distances, self.spread), self.weights)
        raw = _raw(self.scene.score(taps.early), distances[:, : self.own_anchors], self.spread, scores)
        nearest = raw[:, 1] * self.spread
        unexplained, direction = self.scene.departure(taps.early)
        scene_change = np.maximum(unexplained / HARMLESS_EARLY, nearest / UNRELATED_LATE)
        both, scene = _combine(raw, self.standard, 8 * (scene_change - 1), 8 * (nearest / HARMLESS_LATE - 1))
        return Judgement(
            softmax(self.sharpness * scores),
            self.tail.surprise(both),
            self.scene_tail.surprise(scene),
            direction * (scene_change > 1)[:, None],
        )

    @classmethod
    @one_thread()
    def fit(cls, lesson: Lesson) -> tuple[Self, Indices]:
        from budwood.experts.ridge import KernelRidge  # SciPy is slow to import, and predicting needs none

        labels = lesson.labels
        chosen = take_turns(labels, MOST_ANCHORS)
        own_anchors = int((chosen < lesson.own).sum())
        anchors = lesson.read(chosen).late
        centre = anchors.mean(axis=0)
        anchors -= centre
        norms = np.vecdot(anchors, anchors)
        spread = max(float(np.sqrt(2 * norms.mean())), LEAST_SPREAD)
        counts = np.bincount(labels)
        heights = counts**-BALANCE / np.mean(counts[labels] ** -BALANCE)

        def distances_to(late: Floats) -> Floats:
            return squared_distances(late - centre, anchors)

        def targets(rows: Indices) -> Floats:
            return np.equal.outer(labels[rows], np.arange(len(counts))).astype(np.float32)

        chunks = (np.arange(start, min(start + CHUNK, len(labels))) for start in range(0, len(labels), CHUNK))
        ridge = KernelRidge(
            _kernel(squared_distances(anchors, anchors), spread),
            ((_kernel(distances_to(lesson.read(rows).late), spread), targets(rows)) for rows in chunks),
            len(labels),
        )

        # Calibrate on a sample of the expert's own examples, each without itself and its near copies.
        sample = np.arange(min(lesson.own, MOST_CALIBRATION))
        seen = lesson.read(sample)
        groups = copy_groups(seen.late, labels[sample])
        distances = distances_to(seen.late)
        scores = ridge.held_out(_kernel(distances, spread), targets(sample), groups)
        distances = distances[:, :own_anchors]
        sampled = chosen[chosen < len(sample)]  # the anchors that are in the sample come first
        distances[:, : len(sampled)][groups[:, None] == groups[sampled]] = np.inf
        answers = np.full(lesson.own, -1)
        answers[sample] = (heights * scores).argmax(axis=1)
        leaders = groups == sample
        fair = leaders & (counts[labels[sample]] > 1)  # a class's only example cannot be got right
        sharpness = heights * fit_sharpness(heights * scores[fair], labels[sample][fair])

        early = seen.early
        if lesson.scenery is not None:
            extra = distances_to(lesson.scenery.late)
            scores = np.concatenate([scores, _kernel(extra, spread) @ ridge.weights.T])
            distances = np.concatenate([distances, extra[:, :own_anchors]])
            early = np.concatenate([early, lesson.scenery.early])
            groups = np.concatenate([groups, np.arange(len(sample), len(early))])
        leaders = groups == np.arange(len(early))
        if lesson.own > 1:
            raw = _raw(held_out_scene_scores(early, groups), distances, spread, scores)[leaders]
        else:
            raw = RAW_OF_ONE_IMAGE * [1, LEAST_SPREAD / spread, 1]
        standard = standardiser(raw, PRIOR_SPREAD)
        both, scene = _combine(raw, standard)
        expert = cls(
            classes=lesson.classes,
            distinct=int(leaders.sum()),
            grain=float(standard[0, 1] * spread),
            own_anchors=own_anchors,
            spread=spread,
            sharpness=sharpness,
            centre=centre,
            anchors=anchors,
            norms=norms,
            weights=ridge.weights,
            scene=Scene.fit(early),
            standard=standard,
            tail=Tail.fit(both),
            scene_tail=Tail.fit(scene),
        )
        return expert, answers

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        arrays = {
            name: getattr(self, name) for name in ("centre", "anchors", "norms", "weights", "sharpness", "standard")
        }
        arrays |= {f"scene.{name}": getattr(self.scene, name) for name in ("mean", "scale", "axes")}
        arrays |= {"tail": self.tail.scores, "scene_tail": self.scene_tail.scores}
        facts = ("classes", "distinct", "grain", "own_anchors", "spread")
        return arrays, {name: getattr(self, name) for name in facts}

    @classmethod
    def restore(cls, arrays: Arrays, facts: dict[str, Any]) -> Self:
        fields: dict[str, Any] = arrays | facts
        fields["scene"] = Scene(*(fields.pop(f"scene.{name}") for name in ("mean", "scale", "axes")))
        fields |= {"classes": tuple(facts["classes"])} | {name: Tail(arrays[name]) for name in ("tail", "scene_tail")}
        return cls(**fields)


def _kernel(squared: Floats, spread: float) -> Floats:
    values = squared * (-WIDTH / spread**2)
    np.exp(values, out=values)
    return values


def _raw(scene: Floats, squared: Floats, spread: float, scores: Floats) -> Floats:
    return np.stack([scene, np.sqrt(squared.min(axis=1)) / spread, -scores.max(axis=1)], axis=1)


def _combine(
    raw: Floats, standard: Floats, most_scene: Floats | float = np.inf, most_content: Floats | float = np.inf
) -> tuple[Floats, Floats]:
    """A soft maximum of the scene's score and the content's; and the scene's alone."""
    scene, distance, weakness = ((raw - standard[0]) / standard[1]).T
    scene = np.minimum(scene, most_scene)
    return np.logaddexp(scene, np.minimum((distance + weakness) / 1.3, most_content)), scene
