"""One verdict for a passing part or a burst of photos."""

from dataclasses import dataclass, field, replace

from budwood.core.values import Prediction


@dataclass
class Part:
    """Pools the predictions of its frames, in constant memory. A frame counts by its confidence, and an
    unfamiliar one, such as a part half in view, counts for little.

    >>> part = Part(time=0.0)
    >>> for label, confidence, novelty in (("good", 0.9, 3), ("bent", 0.8, 0.2), ("bent", 0.6, 0.1)):
    ...     part.add(Prediction("belt", label, confidence, "day", novelty, novelty > 1))
    >>> verdict = part.verdict()
    >>> verdict.label, round(verdict.confidence, 2), part.frames
    ('bent', 0.67, 3)
    """

    time: float  # when its first frame was captured
    frames: int = 0
    _weight: float = 0.0
    _votes: dict[str, float] = field(default_factory=dict)
    _best: dict[str, Prediction] = field(default_factory=dict)

    def add(self, prediction: Prediction) -> None:
        weight, label = 0.1 if prediction.unfamiliar else 1.0, prediction.label
        self.frames += 1
        self._weight += weight
        self._votes[label] = self._votes.get(label, 0) + weight * prediction.confidence
        self._best[label] = min(self._best.get(label, prediction), prediction, key=lambda seen: seen.novelty)

    def verdict(self) -> Prediction:
        """The winning label's most familiar frame, with the label's mean confidence over all frames."""
        label = max(self._votes, key=self._votes.__getitem__)
        return replace(self._best[label], confidence=self._votes[label] / self._weight)
