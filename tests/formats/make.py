"""Saves a small model in the current format, with its answers: `python -m tests.formats.make`.

Run it once for each new format, and never again for one that has been released.
"""

import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import budwood
from budwood.store.database import FORMAT
from tests.conftest import parts, save_classes


def contents(folder):
    """What a later release must read from the model in the same way."""
    model = budwood.open(folder / "model", create=False)
    probes, experts = sorted(folder.glob("probes/*/*")), model.status().experts
    return {
        "log": [dataclasses.asdict(version) for version in model.log()],
        "experts": {expert.name: [expert.method, dict(expert.classes)] for expert in experts},
        "questions": [[question.id, question.suggestion, *question.image.size] for question in model.questions()],
        "answers": [
            [answer.label, answer.expert, answer.confidence, answer.novelty]
            for expert in (None, *(expert.name for expert in experts))
            for answer in model.predict(probes, expert=expert)
        ],
    }


def small(count, condition, seed):
    images, labels = parts(count, condition, seed, classes=["good", "rusty"])
    return [image.reduce(2) for image in images], labels


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = budwood.open(folder / "model")
        model.teach(*small(4, "daylight", 0), expert="day")
        model.teach(*small(2, "dusk", 1), expert="dusk")
        list(model.watch(parts(1, classes=["gear"])[0] * 200, alarm_budget=10))
        model.teach(*small(4, "smear", 2), expert="smear", method=budwood.Ear(max_parameters=12_000, candidates=3))
        for seed, condition in enumerate(("daylight", "dusk", "smear"), 3):
            save_classes(folder / "probes", small(2, condition, seed)[0], [condition] * 2)
        (folder / "expected.json").write_text(json.dumps(contents(folder)))
        shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "zip", folder)
