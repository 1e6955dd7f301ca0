"""Budgets of experts, memory and disk; moving to another encoder; and a short soak."""

import sys

import numpy as np
import pytest
from PIL import Image

import budwood
from benchmarks.soak import own_figure, soak
from budwood.core.errors import BusyError
from budwood.stream.stillness import is_unchanged
from tests.conftest import parts, run
from tests.test_purge import digest_of, found, marks_of
from tests.test_watch import first, watch


def answers_of(model):
    return dict(model.status().classes)


def tinted(visit, tint):
    return [Image.fromarray((np.asarray(image) * tint).astype(np.uint8)) for image in visit[0]], visit[1]


def test_beyond_the_budget_the_most_alike_experts_are_merged_and_no_answer_is_lost(model, dusk):
    visits = first(dusk, 30), tinted(parts(30, "dusk", seed=21), (0.4, 0.9, 1)), parts(30, "smear", seed=22)
    events, _ = watch(model, *visits, max_experts=3, max_questions=10)
    assert [expert.name for expert in model.status().experts] in (
        ["day", "scene-2", "scene-4"],
        ["day", "scene-3", "scene-4"],
    )
    assert "Merged expert" in events["learned"][-1].learned.summary
    assert sum(answers_of(model).values()) == 40 + len(events["question"])
    assert model.evaluate(*first(dusk, 30)).accuracy > 0.7


def test_an_expert_that_a_person_taught_is_never_merged_away(model, dusk):
    model.teach(*first(dusk, 20))
    assert "still over the budget" in run("tidy", model.folder, "--max-experts", 1).stderr
    assert len(model.status().experts) == 2


def test_pruning_takes_the_oldest_versions_and_leaves_answers_predictions_and_one_undo(model, day):
    for number in range(12):
        model.teach(day[0][number : number + 1], day[1][number : number + 1], expert="day")
    before, answers, size = model.predict(day[0][20:30]), answers_of(model), model.status().size
    tidied = model.tidy(disk_mb=size // 2_000_000)
    assert tidied.pruned > 3
    assert model.status().size <= size / 2
    assert (budwood.open(model.folder).predict(day[0][20:30]), answers_of(model)) == (before, answers)
    with pytest.raises(budwood.ModelError, match="pruned"):
        model.undo(to=1)
    assert model.tidy(disk_mb=1).used > 1e6
    assert answers_of(model) == answers
    assert budwood.Model.check(model.folder, repair=False).damage == []
    model.undo()
    assert sum(answers_of(model).values()) == 51


def prune_as_a_watch_does(model, day):
    for number in range(12):
        model.teach(day[0][number : number + 1], day[1][number : number + 1], expert="day")
    return lambda: list(model.watch(day[0][:1], disk_mb=2))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_pruning_writes_a_small_share_of_what_it_frees(model, day):
    prune, size = prune_as_a_watch_does(model, day), model.status().size
    before = own_figure("io", "wchar")
    prune()
    written = own_figure("io", "wchar") - before
    with model.store.reading() as session:
        assert written < (size - session.used()) / 4


def test_a_purge_clears_what_pruning_left_in_free_pages(model, day):
    prune = prune_as_a_watch_does(model, day)
    marks = marks_of(model, digest_of(day[0][0]))
    prune()
    model.forget(image=day[0][0], purge=True)
    assert found(model, marks) == []


@pytest.fixture
def crowded(model, dusk):
    """Three experts, of which one fits in memory."""
    model.teach(*first(dusk, 60), expert="dusk")
    model.teach(*parts(60, "smear", seed=23), expert="smear")
    return model


def test_experts_beyond_the_memory_budget_stay_on_disk_and_return_with_the_same_answers(crowded, day, dusk):
    frames = [*day[0][:6], *dusk[0][60:66], *parts(6, "smear", seed=24)[0], *day[0][6:12]]
    roomy, tight = ([e.prediction for e in crowded.watch(frames, learn=False, memory_mb=size)] for size in (128, 1))
    assert tight == roomy
    assert len({prediction.expert for prediction in tight}) == 3
    assert len(crowded.panel().experts.at_hand) == 1
    assert crowded.teach(*parts(8, "smear", seed=25)).expert == "smear"


def test_an_expert_that_was_put_away_and_then_pruned_says_so(crowded, dusk):
    crowded.loader.limit_memory(1)
    old = crowded.panel()
    assert old.experts["smear"]  # which puts the others away
    for number in (70, 71):
        crowded.teach(dusk[0][number : number + 1], dusk[1][number : number + 1], expert="dusk")
    crowded.tidy(disk_mb=1)
    with pytest.raises(BusyError, match="erased while it was in use"):
        old.experts["dusk"]


def test_rebuild_moves_answers_and_open_questions_to_another_encoder(model, day, dusk):
    watch(model, first(dusk, 20), max_questions=10)
    watch(model, parts(20, "smear"), answering=False)
    answers, questions, watching = (
        answers_of(model),
        model.questions(),
        model.watch(parts(20, "smear", seed=26)[0] * 50),
    )
    assert "Rebuilt 2 experts from 50 examples" in run("rebuild", model.folder, "--encoder", "accurate").stdout
    assert (model.status().encoder, answers_of(model), model.questions()) == ("accurate", answers, questions)
    assert model.evaluate(*first(day, 20)).accuracy > 0.8
    with pytest.raises(budwood.ModelError, match="rebuilt on another encoder"):
        list(watching)
    assert model.answer(dict.fromkeys((question.id for question in questions), "good"))[0].outcome != "unchanged"
    assert budwood.Model.check(model.folder, repair=False).damage == []
    with pytest.raises(budwood.ModelError, match="can no longer be restored"):
        model.undo(to=1)


def test_a_rebuild_there_and_back_gives_the_first_answers(model, day):
    before = model.predict(day[0][:5])
    model.rebuild("efficientnetv2")
    assert model.predict(day[0][:5]) != before
    model.rebuild("fast")
    assert model.predict(day[0][:5]) == before


def test_a_rebuild_that_cannot_be_done_changes_nothing(model, tmp_path):
    model.pack(tmp_path / "bare.pack")
    merged = budwood.open(tmp_path / "merged", model.encoder)
    merged.merge(tmp_path / "bare.pack")
    file = (merged.folder / "model.sqlite").read_bytes()
    with pytest.raises(budwood.ModelError, match="without their pictures"):
        merged.rebuild("accurate")
    with pytest.raises(budwood.EncoderError, match="not an encoder"):
        merged.rebuild("quick")
    assert (merged.folder / "model.sqlite").read_bytes() == file


def test_unchanged_frames_skip_the_encoder_but_a_speck_or_a_slow_fade_does_not(model, day, monkeypatch):
    passes, embed = [], model.encoder.embed
    monkeypatch.setattr(model.encoder, "embed", lambda *given: passes.append(1) or embed(*given))
    still = np.asarray(day[0][0])
    noisy = [
        (still + np.random.default_rng(n).integers(0, 2, still.shape)).clip(0, 255).astype(np.uint8) for n in range(40)
    ]
    events, _ = watch(model, ([*noisy, b"junk", *noisy, day[0][1]], []), learn=False)
    assert len(events["prediction"]) == 81
    assert len(passes) < 10  # two; but threads may each embed a frame that they both want
    assert len({event.prediction.confidence for event in events["prediction"]}) == 2
    pixels = model.encoder.pixels(day[0][0]) // 2
    speck = pixels.copy()
    speck[0, 101, 101] += 9
    assert (is_unchanged(pixels + 1, pixels), is_unchanged(pixels + 2, pixels), is_unchanged(speck, pixels)) == (
        True,
        False,
        False,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_short_soak_stays_within_its_budgets(tmp_path):
    stretches = list(soak(tmp_path, 900, 150, 3, max_experts=2, memory_mb=1, disk_mb=8, max_questions=12, adapt=False))
    assert sum(stretch.alarms for stretch in stretches) >= 2
    assert max(stretch.experts for stretch in stretches) == 2
    assert sum(stretch.written_mb for stretch in stretches) > 2 * stretches[-1].disk_mb
    assert stretches[-1].disk_mb < 8 * 2
    assert stretches[-1].files <= stretches[0].files
