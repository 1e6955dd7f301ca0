"""The loop, with the real encoder on the rendered line."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import budwood
from benchmarks.data import load
from budwood.drift.cusum import Cusum
from budwood.experts.ridge import KernelRidge
from tests.conftest import CLASSES, parts


def watch(model, *visits, answering=True, **options):
    """Events by kind, and the labels of the frames. Adapting has tests of its own, so it is off unless asked for."""
    images, labels = ([item for visit in visits for item in visit[side]] for side in (0, 1))
    oracle = (lambda questions: [labels[question.frame] for question in questions]) if answering else None
    events = {kind: [] for kind in ("prediction", "change", "question", "learned", "source")}
    for event in model.watch(iter(images), **{"oracle": oracle, "adapt": False} | options):
        events[event.kind].append(event)
    return events, labels


def accuracy(events, labels, frames):
    return np.mean([event.prediction.label == labels[event.frame] for event in events["prediction"][frames]])


def first(visit, count):
    return visit[0][:count], visit[1][:count]


def test_it_notices_asks_learns_and_routes_back(model, day, dusk):
    frozen = model.evaluate(dusk[0][60:], dusk[1][60:]).accuracy
    events, labels = watch(model, day, dusk, parts(30, seed=7), parts(30, "dusk", seed=8))
    assert [event.frame for event in events["prediction"]] == list(range(240))
    (alarm,) = events["change"]
    assert 60 <= alarm.change.since <= alarm.frame < 70
    assert events["learned"][0].learned.outcome == "grown"
    assert all(60 <= event.question.frame <= event.frame for event in events["question"])
    assert accuracy(events, labels, slice(120, 180)) > max(0.85, frozen + 0.1)
    experts = [event.prediction.expert for event in events["prediction"]]
    assert set(experts[183:210]) == {"day"}
    assert set(experts[213:]) == {"scene-2"}
    assert sum(model.status().classes.values()) == 40 + len(events["question"])


def test_with_adapting_it_first_cures_what_it_can(model, day, dusk):
    frozen = model.evaluate(dusk[0][20:], dusk[1][20:]).accuracy
    events, labels = watch(model, first(day, 10), dusk, adapt=True)
    assert (len(events["change"]), events["learned"][0].learned.outcome) == (1, "adapted")
    assert accuracy(events, labels, slice(30, None)) > max(0.85, frozen + 0.1)
    assert len(model.status().experts) == 2
    assert sum(model.status().classes.values()) == 40 + len(events["question"])


def test_a_familiar_stream_asks_nothing_and_writes_nothing(model, day):
    before = (model.folder / "model.sqlite").read_bytes()
    events, _ = watch(model, day, parts(150, seed=9))
    assert not events["change"]
    assert (model.folder / "model.sqlite").read_bytes() == before


def test_a_new_class_in_a_familiar_scene_joins_its_expert(model):
    events, labels = watch(model, parts(120, seed=4, classes=[*CLASSES, "gear", "gear", "gear"]), adapt=True)
    assert [expert.name for expert in model.status().experts] == ["day"]
    assert accuracy(events, labels, slice(60, None)) > 0.95


def test_frames_flow_while_questions_wait_and_a_restart_goes_on_with_them(model, dusk):
    events, _ = watch(model, first(dusk, 60), answering=False)
    asked = [event.question for event in events["question"]]
    assert (len(events["prediction"]), len(events["change"]), len(asked)) == (60, 1, 10)
    assert model.questions() == asked
    assert np.abs(np.asarray(asked[0].image, int) - dusk[0][asked[0].frame]).mean() < 10

    events, _ = watch(budwood.open(model.folder), (dusk[0][60:], dusk[1][60:]), answering=False)
    assert [event.question for event in events["question"]] == asked
    assert not events["change"]

    model.answer({question.id: dusk[1][question.frame] for question in asked}, learn=False)
    assert model.status().waiting_answers == 10
    events, _ = watch(budwood.open(model.folder), (dusk[0][60:], dusk[1][60:]), answering=False)
    assert events["learned"][0].frame == 0
    assert events["prediction"][-1].prediction.expert == "scene-2"
    assert len(events["question"]) == 10
    assert not events["change"]


def test_a_running_watch_takes_up_answers_given_elsewhere(model, dusk, monkeypatch):
    monkeypatch.setattr("budwood.stream.mirror.POLL_SECONDS", 0)
    kinds, experts = Counter(), []
    for event in model.watch(dusk[0][:60], adapt=False):
        kinds[event.kind] += 1
        if event.kind == "prediction":
            experts.append(event.prediction.expert)
            if event.frame == 30:
                elsewhere = budwood.open(model.folder)
                elsewhere.answer({question.id: dusk[1][question.frame] for question in elsewhere.questions()})
    assert kinds["learned"] == 1
    assert (experts[30], experts[33]) == ("day", "scene-2")


def test_a_second_change_is_noticed_while_the_first_waits(model, dusk):
    watch(model, first(dusk, 30), parts(30, "smear"), answering=False)
    assert list(Counter(question.change for question in model.questions()).values()) == [10, 10]


def test_nothing_changed_is_remembered_and_hides_no_other_change(model, dusk):
    events, _ = watch(model, first(dusk, 60), confirm=lambda change: False)
    assert (len(events["change"]), events["question"], model.status().version) == (1, [], 1)
    events, _ = watch(model, (dusk[0][60:], dusk[1][60:]), parts(20, "smear"), answering=False)
    (alarm,) = events["change"]
    assert alarm.frame >= 60
    model.dismiss(events["question"][0].question.change)
    assert not model.questions()


def test_an_update_that_is_worse_is_refused_and_its_answers_are_kept(model, monkeypatch):
    images, labels = parts(30, classes=["good", "cracked", "chipped"])
    dim = [image.point(lambda value: value // 2) for image in images]
    watch(model, (dim, labels), answering=False)
    answers = {question.id: labels[question.frame] for question in model.questions()}
    with monkeypatch.context() as patch:  # a fit that learns the wrong class for every example
        honest = KernelRidge.held_out
        patch.setattr(KernelRidge, "held_out", lambda *arguments: -honest(*arguments))
        (refused,) = model.answer(answers)
    assert (refused.outcome, model.status().version, model.status().waiting_answers) == ("unchanged", 1, 10)
    assert model.answer({})[0].outcome == "grown"


def test_another_jpeg_quality_or_a_little_less_light_is_not_a_change(model, day):
    dimmer = [image.point(lambda value: int(value * 0.92)) for image in day[0]]
    events, _ = watch(model, day, (dimmer, day[1]), learn=False)
    assert not events["change"]


def test_an_oracle_that_skips_everything_is_left_in_peace(model, dusk):
    events, _ = watch(model, dusk, oracle=lambda questions: [None] * len(questions))
    assert (len(events["change"]), len(events["question"]), model.status().version) == (1, 10, 1)


def test_an_oracle_that_fails_loses_no_question(model, dusk):
    with pytest.raises(budwood.InputError, match="1 answers to 10 questions"):
        watch(model, dusk, oracle=lambda questions: ["good"])
    assert len(model.questions()) == 10


def test_the_question_limit_holds(model, dusk):
    assert [event.question.change for event in watch(model, dusk, max_questions=13)[0]["question"]].count(1) == 13


def test_without_learning_a_lasting_change_is_one_alarm(model, day, dusk):
    before = (model.folder / "model.sqlite").read_bytes()
    events, _ = watch(model, first(dusk, 50), day, first(dusk, 20), learn=False)
    assert [event.frame // 10 for event in events["change"]] == [0, 11]
    assert (model.folder / "model.sqlite").read_bytes() == before


def test_blank_odd_and_unreadable_frames_are_not_changes(model, day, dusk):
    frames = [
        *day[0][:20],
        *[Image.new("RGB", (64, 64))] * 40,
        *day[0][20:40],
        b"junk",
        *[dusk[0][0]] * 10,
        *day[0][40:],
    ]
    events, _ = watch(model, (frames, []), answering=False)
    assert [(event.frame, event.blank) for event in events["source"]] == [(20, True), (80, False)]
    assert len(events["prediction"]) == len(frames) - 1
    assert not events["change"]


def test_a_still_scene_that_changes_is_noticed_and_asked_about_once(model, dusk):
    events, _ = watch(model, ([dusk[0][0]] * 80, [dusk[1][0]] * 80))
    assert (len(events["change"]), len(events["question"])) == (1, 1)
    assert events["change"][0].frame < 30
    assert not events["prediction"][-1].prediction.unfamiliar


@pytest.mark.parametrize(("routing", "least", "most"), [("instant", 0, 0), ("sticky", 0, 2), ("vote", 25, 25)])
def test_frames_lost_at_a_switch(model, day, dusk, routing, least, most):
    model.teach(*first(dusk, 40), expert="dusk")
    events, _ = watch(model, day, (dusk[0][60:], dusk[1][60:]), routing=routing, learn=False)
    assert least <= sum(event.prediction.expert == "day" for event in events["prediction"][60:]) <= most


def test_interleaved_situations_each_get_their_expert(model, day, dusk):
    model.teach(*first(dusk, 40), expert="dusk")
    frames = [dusk[0][60 + n] if n % 10 == 9 else day[0][n] for n in range(60)]
    events, _ = watch(model, (frames, []), learn=False)
    assert sum(event.prediction.expert == "dusk" for event in events["prediction"][9::10]) >= 5


@pytest.mark.parametrize("budget", [50, 500])
def test_the_alarm_keeps_its_budget_on_uniform_p_values(budget):
    alarm, alarms = Cusum(budget), 0
    for surprise in np.random.default_rng(0).exponential(size=200_000).tolist():
        if alarm.update(surprise):
            alarms += 1
            alarm.reset()
    assert 0 < alarms < 200_000 / budget


def test_bad_settings_and_an_empty_model_are_refused_at_once(model, tmp_path):
    with pytest.raises(budwood.InputError, match="routing is 'slow'"):
        model.watch([], routing="slow")
    with pytest.raises(budwood.ModelError, match="not been taught"):
        budwood.open(tmp_path / "empty").watch([])


def test_a_change_that_hides_inside_the_familiar_spread_is_noticed_but_runs_of_one_class_are_not(
    data, tmp_path, encoder
):
    taught, rest = load("cartoon", tuning=True).shuffled(0).first_of_each(40)
    by_class = sorted(zip(rest.labels[:120], rest.paths[:120], strict=True))
    model = budwood.open(tmp_path, encoder)
    model.teach(taught.paths, taught.labels)
    sketches = load("sketch", tuning=True).shuffled(0).take(range(30))
    events, _ = watch(model, ([path for _, path in by_class], rest.labels[:120]), (sketches.paths, sketches.labels))
    (alarm,) = events["change"]
    assert 120 <= alarm.frame < 135
    assert next(event for event in events["learned"] if event.frame >= alarm.frame).learned.outcome == "grown"
