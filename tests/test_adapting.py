"""Adapting to worse pictures, through a real model."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy.ndimage import median_filter

import budwood
from budwood.adaptation.moments import Matcher
from budwood.adaptation.spectrum import Spectrum, matching_filters, specks
from budwood.core.variants import Variant
from budwood.encoders import encoder as encoders
from budwood.encoders.binding import overwrite
from budwood.encoders.filter import SPECK, Filter
from tests.conftest import CLASSES, parts, run, save_classes


def murky(count, seed, classes=CLASSES):
    """Parts in thick fog."""
    images, labels = parts(count, seed=seed, classes=classes)
    random = np.random.default_rng(seed)
    arrays = (np.asarray(image.filter(ImageFilter.GaussianBlur(1))) * 0.06 + 180 for image in images)
    return [Image.fromarray((a + random.normal(0, 0.3, a.shape)).astype(np.uint8)) for a in arrays], labels


@pytest.fixture(scope="module")
def fog():
    return murky(32, 3)


@pytest.fixture(scope="module")
def more_fog():
    return murky(40, 4)


@pytest.fixture(scope="module")
def adapted_file(tmp_path_factory, taught_file, encoder, fog):
    folder = tmp_path_factory.mktemp("adapted")
    (folder / taught_file.name).write_bytes(taught_file.read_bytes())
    learned = budwood.open(folder, encoder).adapt(fog[0], unlabelled=True, expert="fog")
    return folder / taught_file.name, learned


@pytest.fixture
def adapted(tmp_path, adapted_file, encoder):
    (tmp_path / "adapted").mkdir()
    (tmp_path / "adapted" / "model.sqlite").write_bytes(adapted_file[0].read_bytes())
    return budwood.open(tmp_path / "adapted", encoder)


def pixels_of(encoder, images):
    return np.concatenate([encoder.pixels(image) for image in images])


def experts(model):
    return {expert.name: expert for expert in model.status().experts}


def test_a_neutral_filter_changes_nothing_and_despeckling_takes_the_median():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    assert (Filter.neutral(32)(pixels) == pixels).all()
    median = median_filter(pixels, (1, 3, 3, 1), mode="nearest")
    expected = np.where(np.abs(pixels.astype(int) - median) > SPECK, median, pixels)
    assert (Filter.neutral(32, despeckle=True)(pixels) == expected).all()


def test_the_filter_undoes_a_loss_of_contrast_and_a_colour_cast(encoder, day):
    clean = pixels_of(encoder, day[0][:8])
    faded = (clean * 0.3 + [120, 100, 60]).round().astype(np.uint8)
    front, _ = matching_filters(Spectrum.of(clean), specks(clean), faded)
    assert not front.despeckle
    assert np.abs(front(faded).astype(int) - clean).mean() < 0.2 * np.abs(faded.astype(int) - clean).mean()
    salted = np.where(np.random.default_rng(0).random(clean.shape) < 0.2, 255, clean).astype(np.uint8)
    assert matching_filters(Spectrum.of(clean), specks(clean), salted)[0].despeckle


def test_matching_gives_every_layer_the_sources_moments(encoder, day, fog):
    clean, foggy = pixels_of(encoder, day[0][:3]), pixels_of(encoder, fog[0][:3])
    matcher = Matcher(encoder.network())
    source = matcher.run(clean).moments
    weights = matcher.weights(matcher.run(foggy, source, 1.0).affine)
    network = overwrite(encoder.network(), weights)
    gaps = [np.abs(m.run(foggy).moments[0] - source[0]).mean() for m in (matcher, Matcher(network))]
    assert gaps[1] < 0.01 * gaps[0]
    plain, varied = (encoder.embed(foggy[:1], variant).late for variant in (Variant(), Variant(weights)))
    target = np.concatenate([encoder.embed(image[None]).late for image in clean]).mean(axis=0)
    assert np.linalg.norm(varied - target) < np.linalg.norm(plain - target)


def test_it_wins_back_accuracy_with_no_labels_and_leaves_the_source_alone(adapted, adapted_file, model, more_fog, day):
    learned = adapted_file[1]
    assert (learned.outcome, learned.expert) == ("adapted", "fog")
    assert [attempt.kept for attempt in learned.tried].count(True) == 1
    assert adapted.evaluate(*more_fog).accuracy >= max(model.evaluate(*more_fog).accuracy + 0.15, 0.7)
    assert {answer.expert for answer in adapted.predict(more_fog[0][:8])} == {"fog"}
    assert adapted.predict(day[0][:8]) == model.predict(day[0][:8])
    assert experts(adapted)["fog"].design.startswith("From 'day': ")


def test_an_encoder_with_no_batch_norm_adapts_too(tmp_path, fog, more_fog):
    model = budwood.open(tmp_path, "accurate")
    model.teach(*parts(16))
    assert model.adapt(fog[0][:12], unlabelled=True).outcome == "adapted"
    assert model.evaluate(more_fog[0][:12], more_fog[1][:12]).accuracy >= 0.55


def test_it_meets_the_contract_of_an_expert(adapted, more_fog, day):
    images, file = more_fog[0][:4], adapted.folder / "model.sqlite"
    before, answers = file.read_bytes(), adapted.predict(images)
    assert [adapted.predict(image).confidence for image in images] == [answer.confidence for answer in answers]
    assert budwood.open(adapted.folder).predict(images) == answers
    assert adapted.predict(images, expert="fog") == answers
    assert all(answer.unfamiliar for answer in adapted.predict(day[0][:4], expert="fog"))
    assert file.read_bytes() == before
    adapted.forget(expert="fog")
    assert list(experts(adapted)) == ["day"]
    adapted.undo()
    assert adapted.predict(images) == answers


def test_only_what_differs_from_the_source_is_stored(adapted):
    panel = adapted.panel()
    assert panel.experts["fog"].inner.anchors is panel.experts["day"].anchors
    with adapted.store.reading() as session:
        assert not {"anchors", "weights"} & session.parts.arrays(session.parts.at(panel.version)["fog"]).keys()
        assert len(session.pictures.digests()) == 40


def test_it_follows_its_source(adapted, more_fog):
    adapted.rename("noon", expert="day")
    adapted.rename("fine", label="good")
    adapted.teach(*parts(6, classes=["gear"]), expert="noon")
    assert set(experts(adapted)["fog"].classes) == {*CLASSES, "fine", "gear"} - {"good"}
    assert "fine" in {answer.label for answer in adapted.predict(more_fog[0][:12])}
    adapted.forget(expert="noon")
    assert not experts(adapted)


def test_teaching_in_the_condition_corrects_it_and_outlives_the_source(adapted):
    learned = adapted.teach(*murky(8, 5, ["gear"]), expert="fog")
    assert (learned.outcome, experts(adapted)["fog"].method) == ("extended", "adapted")
    assert adapted.evaluate(*murky(20, 6, ["gear", *CLASSES])).accuracy >= 0.6
    adapted.forget(expert="day")
    assert experts(adapted)["fog"].classes == {"gear": 8}


def test_it_travels_in_a_pack(adapted, more_fog, encoder, tmp_path):
    adapted.pack(tmp_path / "fog.pack", expert="fog")
    other = budwood.open(tmp_path / "other", encoder)
    other.merge(tmp_path / "fog.pack")
    assert other.predict(more_fog[0][:4]) == adapted.predict(more_fog[0][:4])
    assert not other.merge(tmp_path / "fog.pack").changed


@pytest.mark.parametrize("count", [1, 5])
def test_too_few_images_change_nothing(model, fog, count):
    learned = model.adapt(fog[0][:count] * 3, unlabelled=True)
    assert (learned.outcome, model.status().version) == ("unchanged", 1)
    assert "distinct images" in learned.summary


def test_familiar_images_and_a_returning_condition_cost_nothing(adapted, day, more_fog):
    for images, name in ((day[0][:24], "day"), (more_fog[0][:16], "fog")):
        learned = adapted.adapt(images, unlabelled=True)
        assert (learned.outcome, learned.expert) == ("unchanged", name)
    assert not learned.tried


def test_images_of_one_class_do_not_erase_that_class(model, day):
    """Naming the expert skips the short cut for familiar images, so the check itself must refuse."""
    learned = model.adapt(parts(12, seed=9, classes=["rusty"])[0], unlabelled=True, expert="rust")
    assert learned.outcome == "unchanged"
    assert all(attempt.objection for attempt in learned.tried[1:])


def test_bad_input_is_refused_and_changes_nothing(model, fog):
    before = (model.folder / "model.sqlite").read_bytes()
    for message, arguments, options in (
        ("'bolt'.*budwood teach", (fog[0][:8], "bolt"), {}),
        ("--unlabelled", (fog[0][:8],), {}),
        ("no method 'tent'", fog, {"method": "tent"}),
        ("not an adaptation", fog, {"expert": "day"}),
        ("no expert 'noon'", (fog[0][:8], fog[1][:8]), {"source": "noon"}),
        ("no images were given", ([],), {"unlabelled": True}),
    ):
        with pytest.raises(budwood.InputError, match=message):
            model.adapt(*arguments, **options)
    assert (model.folder / "model.sqlite").read_bytes() == before


def test_the_command_line_says_what_it_tried_and_needs_no_torch(model, fog, tmp_path):
    folder = save_classes(tmp_path / "fog", fog[0][:16], fog[1][:16])
    (folder / CLASSES[0] / "broken.jpg").write_bytes(b"no")
    script = "import sys; sys.modules['torch'] = None; from budwood.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "adapt", model.folder, folder], text=True, capture_output=True
    )
    assert result.returncode == 3, result.stderr
    assert all(word in result.stdout for word in ("as they came", "layer statistics", "kept", "16 labelled images"))
    assert "From 'day'" in run("status", model.folder).stdout
    line = [sys.executable, "-c", script, "adapt", model.folder, folder, "--method", "dira"]
    assert "budwood[train]" in subprocess.run(line, text=True, capture_output=True).stderr


def test_a_watch_adapts_before_it_asks_and_knows_the_condition_again(model, day, fog, more_fog):
    frames, labels = (a[:10] + b + c + a[10:20] + c[:20] for a, b, c in zip(day, fog, more_fog, strict=True))
    events = list(model.watch(frames))
    happenings = [event.kind for event in events if not event.prediction]
    assert happenings[:3] == ["change", "learned", "question"]
    assert happenings.count("change") == 1
    answers = [event.prediction for event in events if event.prediction]
    assert np.mean([answer.label == label for answer, label in zip(answers, labels, strict=True)][-15:]) >= 0.6
    assert {answer.expert for answer in answers[86:92]} == {"day"}
    assert {answer.expert for answer in answers[-15:]} == {"condition-2"}


def test_a_stream_in_a_known_condition_runs_one_pass_a_frame(adapted, more_fog, monkeypatch):
    passes, embed = [], encoders.Encoder.embed

    def counting(self, pixels, variant=encoders.PLAIN):
        passes.append(variant)
        return embed(self, pixels, variant)

    monkeypatch.setattr(encoders.Encoder, "embed", counting)
    assert adapted.panel().experts["fog"].variant
    frames = [np.asarray(image) for image in more_fog[0]] * 6
    assert sum(1 for event in adapted.watch(frames, learn=False) if event.prediction) == len(frames)
    assert len(passes) < 1.6 * len(frames)


def test_adapting_never_hides_a_new_class(model, day):
    frames = day[0][:10] + murky(20, 7, ["gear"])[0]
    events = list(model.watch(frames, oracle=lambda questions: ["gear"] * len(questions)))
    assert next(event.frame for event in events if event.question) < 30
    assert "gear" in model.status().classes


def test_a_run_in_an_adapted_condition_gets_one_spot_check(adapted, more_fog):
    rusty = murky(24, 8, ["rusty"])
    frames = more_fog[0] + rusty[0]
    events = list(adapted.watch(frames, oracle=lambda questions: [q.suggestion for q in questions]))
    assert [event.question.frame >= 40 for event in events if event.question] == [True] * 3
    assert not [event for event in events if event.change]


def test_adapting_can_be_turned_off(model, day, fog):
    assert not [event for event in model.watch(day[0][:5] + fog[0][:20], adapt=False) if event.learned]


def test_few_variants_stay_loaded(monkeypatch):
    monkeypatch.setattr(encoders, "LOADED_VARIANTS", 0)
    encoder, pixels = encoders.Encoder.named("fast"), np.full((1, 160, 160, 3), 100, np.uint8)
    neutral = Filter.neutral(160)
    variants = [Variant(Filter(160, neutral.gains, neutral.shift + 20 * step).arrays()) for step in range(4)]
    first = [encoder.embed(pixels, variant).late for variant in variants]
    assert len(encoder._variants) == 2
    assert (encoder.embed(pixels, variants[0]).late == first[0]).all()
    assert (first[0] == encoder.embed(pixels).late).all()
    assert (first[1] == encoder.embed(pixels + 20).late).all()


@pytest.mark.parametrize(
    ("method", "labelled"), [(budwood.Dira(epochs=4), True), (budwood.Dira("lwf", epochs=4), False)]
)
def test_dira_runs_on_a_budwood_model_and_is_kept_only_if_it_helps(model, fog, more_fog, method, labelled):
    before = model.evaluate(*more_fog).accuracy
    learned = model.adapt(fog[0][:16], fog[1][:16], unlabelled=not labelled, method=method)
    assert learned.tried[1].name.startswith("DIRA with EWC" if labelled else "DIRA-SS with LWF")
    assert learned.tried[1].distance < learned.tried[0].distance
    assert (learned.outcome == "adapted") == (learned.tried[1].objection is None)
    assert model.evaluate(*more_fog).accuracy >= before - 0.05


def test_a_diverging_run_is_discarded_and_reported(model, fog):
    learned = model.adapt(fog[0][:12], fog[1][:12], method=budwood.Dira("lwf", rate=1e6, epochs=3))
    assert (learned.outcome, model.status().version) == ("unchanged", 1)
    assert "diverged" in learned.tried[0].objection
