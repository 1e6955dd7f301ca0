"""What a watch asks with no alarm, on video and in slow drift; and what it makes of wrong and missing answers."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

import budwood
from budwood.core.settings import Plan
from budwood.core.taps import Taps
from budwood.drift.oddities import Oddities, Oddity
from budwood.experts.contract import Lesson
from budwood.experts.kernel import KernelExpert
from budwood.learning.trust import wilson
from budwood.routing.panel import Verdict
from budwood.store.inbox import Asked
from budwood.stream import allowance
from budwood.stream.episode import Episode
from tests.conftest import CLASSES, parts, run
from tests.test_watch import accuracy, watch


def reasons(events):
    return Counter(event.question.reason for event in events["question"])


def test_a_rare_new_class_is_gathered_into_one_question_and_joins_its_expert(model):
    images, labels = parts(120, seed=11)
    for place, gear in zip(range(10, 120, 20), parts(6, seed=12, classes=["gear"])[0], strict=True):
        images[place], labels[place] = gear, "gear"
    events, _ = watch(model, (images, labels))
    asked = [event for event in events["question"] if labels[event.question.frame] == "gear"]
    assert not events["change"]
    assert (asked[0].question.reason, asked[0].question.frame) == ("oddity", 30)
    assert len(events["question"]) <= 4
    assert [expert.name for expert in model.status().experts] == ["day"]
    assert events["prediction"][110].prediction.label == "gear"


def test_oddities_grow_rarer_when_they_keep_coming():
    oddities, random = Oddities(), np.random.default_rng(0)
    frames = (Oddity(n, random.normal(size=3), 1.0, random.exponential(), n) for n in range(20_000))
    assert 0 < sum(oddities.update(frame, 0, 1000) is not None for frame in frames) < 20_000 / 300


def test_spot_checks_give_an_estimate_with_an_interval(model, day):
    assert model.status().accuracy is None
    events, labels = watch(model, day, spot_check_every=10)
    checks = [event.question for event in events["question"] if event.question.reason == "check"]
    found = model.status().accuracy
    assert 4 <= len(checks) == found.checked <= 12
    assert found.right == sum(question.suggestion == labels[question.frame] for question in checks)
    assert 0 < found.low < found.right / found.checked <= found.high
    assert f"Right on {found.right} of the last {found.checked} spot checks" in run("status", model.folder).stdout
    assert not watch(model, day, spot_check_every=0)[0]["question"]


@pytest.mark.parametrize(("checked", "share"), [(5, 0.9), (20, 0.97), (100, 0.6)])
def test_the_interval_holds_the_true_accuracy_about_19_times_in_20(checked, share):
    intervals = [wilson(int(right), checked) for right in np.random.default_rng(0).binomial(checked, share, 2000)]
    assert np.mean([found.low <= share <= found.high for found in intervals]) > 0.87


def test_unanswered_spot_checks_do_not_pile_up_and_a_skip_teaches_nothing(model, day):
    watch(model, day, spot_check_every=5, answering=False)
    questions = model.questions()
    assert Counter(question.reason for question in questions)["check"] == 3
    assert model.answer(dict.fromkeys(question.id for question in questions)) == []
    assert (model.status().accuracy, model.status().version) == (None, 1)


def test_spot_checks_catch_labels_that_change_while_the_pictures_do_not(model):
    images, labels = parts(200, seed=13)
    events, _ = watch(
        model, (images, ["scrap" if label in ("rusty", "good") else label for label in labels]), spot_check_every=6
    )
    assert events["change"][0].change.reason == "labels"
    assert reasons(events)["recheck"] >= 3
    assert [expert.name for expert in model.status().experts] == ["day"]


def test_questions_an_hour_are_capped(model, dusk, monkeypatch):
    assert len(watch(model, dusk, questions_per_hour=4, spot_check_every=5)[0]["question"]) == 4
    now = [0.0]
    monkeypatch.setattr(allowance.time, "monotonic", lambda: now[0])
    hour = allowance.Allowance(15)
    hour.spend(hour.room(10))
    assert (hour.room(10), hour.room(5)) == (0, 5)
    now[0] = 3600
    assert hour.room(100) == 15
    with pytest.raises(budwood.InputError, match="questions_per_hour is 0"):
        model.watch([], questions_per_hour=0)


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_wrong_answer_does_little_harm_and_is_offered_for_one_second_look(model, day, confirmed):
    (wrong,), _ = parts(1, seed=14, classes=["rusty"])
    before = model.evaluate(*day).accuracy
    model.teach([wrong], ["good"], expert="day")
    assert model.evaluate(*day).accuracy > before - 0.05
    assert "may be wrong" in run("status", model.folder).stdout
    rows = map(json.loads, run("review", model.folder, "--second-look", "--format", "jsonl").stdout.splitlines())
    (question,) = [row for row in rows if row["suggestion"] == "rusty"]
    assert (question["reason"], question["frame"], model.status().doubtful) == ("doubt", -1, 0)
    model.answer({question["id"]: "good" if confirmed else "rusty"})
    assert model.status().classes["rusty"] == 11 - confirmed
    assert "rusty" not in [asked.suggestion for asked in model.second_look()]


def fading(count, seed):
    images, labels = parts(count, seed=seed)
    return [ImageEnhance.Brightness(image).enhance(1 - 0.65 * n / count) for n, image in enumerate(images)], labels


@pytest.mark.parametrize("seed", [15, 18])
def test_slow_drift_is_followed_with_a_few_questions_and_by_one_expert_while_that_is_right(model, seed):
    events, labels = watch(model, fading(300, seed), adapt=True)
    corrected = any(event.question.suggestion != labels[event.question.frame] for event in events["question"])
    assert {event.change.reason for event in events["change"]} == {"drift"}
    assert len(model.status().experts) <= 1 + corrected < len(events["change"])
    assert len(events["question"]) <= 40
    assert accuracy(events, labels, slice(200, None)) > 0.85
    assert np.mean([event.prediction.unfamiliar for event in events["prediction"][200:]]) < 0.3


def test_nothing_that_creeps_in_becomes_familiar_without_an_answer(model):
    images, labels = fading(200, 15)
    events, _ = watch(model, (images, labels), answering=False)
    assert events["change"]
    assert model.status().version == 1
    assert all(answer.unfamiliar for answer in model.predict(images[-10:]))


def test_a_change_in_how_common_a_class_is_and_sorted_runs_are_no_change(model):
    runs = [parts(30, seed=16 + n, classes=[label]) for n, label in enumerate(CLASSES)]
    assert not watch(model, *runs, learn=False)[0]["change"]


def yard(frames, colour):
    """A fixed camera, with a ball that rolls through the middle half of the frames."""
    random, ground = np.random.default_rng(0), parts(1, seed=20)[0][0]
    for frame in range(frames):
        picture = ground.copy()
        ImageDraw.Draw(picture).circle((448 * frame / frames - 112, 170), 16, fill=colour)
        yield Image.fromarray((np.asarray(picture) + random.normal(0, 1, (224, 224, 3))).clip(0, 255).astype(np.uint8))


def test_on_video_a_passing_thing_is_no_change_but_darkness_is(tmp_path, encoder):
    model = budwood.open(tmp_path, encoder)
    model.teach(list(yard(80, "white")), "usual")
    dark = [ImageEnhance.Brightness(picture).enhance(0.3) for picture in yard(120, "white")][:30]
    events, _ = watch(model, ([*yard(100, "red"), *dark], ["usual"] * 130))
    assert sum(event.prediction.unfamiliar for event in events["prediction"][:100]) > 10
    assert [event.frame // 100 for event in events["change"]] == [1]
    assert len(events["question"]) <= 5


def test_things_that_stay_in_view_are_asked_about_while_they_do(model):
    images, labels = ([item for item in side for _ in range(4)] for side in parts(50, "smear", 3, [*CLASSES, "gear"]))
    events, _ = watch(model, (images, labels))
    later = [event for event in events["question"] if event.frame > events["question"][0].frame]
    assert later
    assert all(event.question.frame == event.frame for event in later)
    assert len({event.question.frame // 4 for event in events["question"]}) == len(events["question"])


@pytest.mark.parametrize("answer", ["good", "gear"])
def test_a_spot_check_on_video_goes_on_asking_only_if_it_is_corrected(answer):
    asked = [Asked(1, 1, "digest", 0, "", "good", "learned", answer)]
    episode = Episode(1, Plan(), 100, {"day": ("good",)}, expert="day", asked=asked, cured=True)
    assert episode.wants_at_once(Verdict("good", 0.3, "day", 1.0)) == (answer != "good")


def test_a_new_expert_goes_on_learning_from_frames_when_its_questions_end(model, dusk, monkeypatch):
    monkeypatch.setattr("budwood.stream.episode.REFINE_EVERY", 40)
    monkeypatch.setattr("budwood.stream.episode.REFINE_UNTIL", 80)
    events, labels = watch(model, dusk, max_questions=10)
    steps = [event.learned.summary.split()[0] for event in events["learned"]]
    assert steps[:3] == ["Grew", "Refined", "Refined"]
    assert "Refined" not in steps[3:]
    assert model.panel().experts["scene-2"].refined is not None
    assert set(model.status().classes) == set(CLASSES)
    assert accuracy(events, labels, slice(80, None)) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_frames_help_a_few_answers_and_leave_a_rare_class_its_place(seed):
    random, shares = np.random.default_rng(seed), [0.5, 0.3, 0.17, 0.03]
    centres = random.normal(size=(4, 100)) * 0.33

    def draw(labels):
        late = (centres[labels] + random.normal(size=(len(labels), 100))).astype(np.float32) / 10
        return Taps(random.normal(size=(len(labels), 8)).astype(np.float32), late)

    labels, truth = np.repeat(np.arange(4), 4), np.repeat(np.arange(4), 200)
    known, test, frames = draw(labels), draw(truth), draw(random.choice(4, 500, p=shares))
    experts = (KernelExpert.fit(Lesson(tuple("abcd"), labels, 16, known.__getitem__, s))[0] for s in (None, frames))
    plain, refined = (expert.judge(test).probabilities.argmax(axis=1) == truth for expert in experts)
    assert (
        np.average(refined, weights=np.repeat(shares, 200)) > np.average(plain, weights=np.repeat(shares, 200)) + 0.03
    )
    assert refined[600:].mean() > plain[600:].mean() - 0.15
