"""The measures and baselines behind the EAR tables, and a run of their experiments on two tiny folders."""

import dataclasses

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from benchmarks.ear import detectors, report, searches, study, styles
from benchmarks.ear.metrics import detection
from budwood.demo.line import render
from budwood.training import adaptors


def test_detection_measures_match_their_definitions():
    familiar, strange = np.arange(100.0), np.arange(80.0, 130.0)
    found = detection(familiar, strange, threshold=94)
    truth, scores = [0] * 100 + [1] * 50, np.concatenate([familiar, strange])
    f1 = {threshold: f1_score(truth, scores > threshold, average="macro") for threshold in scores}
    assert found == pytest.approx(
        {
            "AUROC": 0.96,
            "macro-F1": max(f1.values()),
            "macro-F1, fixed threshold": f1[94],
            "TNR at 95%": 35 / 50,
            "TNR at 90%": 40 / 50,
        }
    )


def test_gram_sums_equal_the_row_sums_of_the_square_matrices():
    maps = torch.randn(1, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    flat = maps[0].flatten(1).double().numpy()
    sums = {order: (flat**order @ (flat**order).T).sum(axis=1) for order in range(1, 11)}
    expected = np.concatenate([np.sign(rows) * np.abs(rows) ** (1 / order) for order, rows in sums.items()])
    np.testing.assert_allclose(detectors.gram_sums(maps)[0], expected, rtol=1e-5)


def test_gram_deviations_are_relative_to_the_predicted_class_or_else_to_all():
    gram = detectors.Gram([np.array([[1.0], [2], [10]])], np.eye(3)[[0, 0, 1]])
    found = gram.deviations([np.array([[1.5], [3], [5], [5]])], np.eye(3)[[0, 0, 1, 2]])
    np.testing.assert_allclose(found[:, 0], [0, 0.5, 0.5, 0], atol=1e-5)


def test_significance_gives_the_direction_and_ignores_chance():
    random = np.random.default_rng(0)
    samples = {name: list(random.normal(mean, 1, 15)) for name, mean in (("a", 0), ("b", 0), ("low", -9), ("high", 9))}
    assert report.significance(samples, "a") == {"low": 1, "high": -1}
    assert report.significance({"a": [1, 1], "b": [1, 1]}, "a") == {}


def test_the_experiments_run_on_any_two_folders_and_resume(tmp_path, monkeypatch, capsys):
    random = np.random.default_rng(0)
    for condition in ("daylight", "dusk"):
        for label in ("good", "gear"):
            (tmp_path / condition / label).mkdir(parents=True)
            for number in range(10):
                render(label, condition, random).save(tmp_path / condition / label / f"{number}.jpg")
    for module in ("study", "remembering"):
        monkeypatch.setattr(f"benchmarks.ear.{module}.RESULTS", tmp_path / "results")
    monkeypatch.setattr(adaptors, "LEAST_STEPS", 1)
    settings = (study.Setting(*(study.Domain(name, tmp_path / name) for name in ("daylight", "dusk"))),)
    tiny = study.Study(dataclasses.replace(study.SMALL, encoder="fast"))
    for run in (styles.run, searches.run_timing):
        run(tiny, settings, 0)
    results = tiny.results("styles")
    assert len(results["Detection: daylight to dusk"]) == 13
    assert results["Detection: daylight to dusk"]["hd_fusion"]["AUROC"] == [1]
    assert [row["accuracy"] for row in results["Classes: daylight to dusk"].values()] == [[1]] * 6
    assert "| jacob_cov | 1 |" in "\n".join(report.report(tiny))

    capsys.readouterr()
    styles.run(tiny, settings, 0)
    assert capsys.readouterr().err == ""
