import dataclasses
import os
import shutil
import socket

import numpy as np
import pytest
from PIL import Image

import budwood
from budwood.encoders import presets
from budwood.encoders.encoder import Encoder
from budwood.encoders.weights import find_weights
from budwood.images.frames import Frame
from budwood.novelty.familiarity import HARMLESS_EARLY, HARMLESS_LATE
from tests.conftest import run


@pytest.mark.parametrize(
    ("name", "early_tap", "least"),
    [("fast", "blocks.1", 0.995), ("fastest", "blocks.0", 0.99), ("accurate", "blocks.5", 0.97)],
)
def test_taps_agree_with_timm_from_the_image_file(name, early_tap, least, photos):
    """The reference is plain timm: its own loader, position table and normalisation. All three are int8."""
    import timm
    import torch

    encoder, file = Encoder.named(name), str(next(photos.glob("rusty/*")))
    spec, seen = encoder.spec, {}
    size = {"img_size": spec.size} if name == "accurate" else {}
    weights = {"file": str(find_weights(spec))}
    network = timm.create_model(spec.repository[5:], pretrained=True, pretrained_cfg_overlay=weights, **size).eval()
    network.get_submodule(early_tap).register_forward_hook(lambda _m, _i, output: seen.update(early=output[0]))
    pixels = np.asarray(Image.open(file).resize((spec.size, spec.size), Image.Resampling.BILINEAR)) / 255
    config = network.pretrained_cfg
    with torch.no_grad():
        last = network.forward_features(
            torch.tensor((pixels - config["mean"]) / config["std"]).float().permute(2, 0, 1)[None]
        )[0]

    def by_channel(activation):
        return activation[1:].T if name == "accurate" else activation.flatten(1)

    def cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    taps = encoder.see(Frame(file, file)).taps
    spread, early = by_channel(last).std(1, correction=0).numpy(), by_channel(seen["early"])
    assert cosine(taps.late[0, -len(spread) :], spread) > least
    assert cosine(taps.early[0, : len(early)], (early.mean(1) / (early.square().mean(1) + 1e-4).sqrt()).numpy()) > least
    if name == "accurate":
        assert cosine(taps.late[0, : last.shape[1]], last[0].numpy()) > least
    assert np.linalg.norm(taps.late) == pytest.approx(1, abs=1e-4)


@pytest.fixture
def bare_machine(tmp_path):
    """The environment of a machine with empty caches, whose hub is a closed port on loopback."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "BUDWOOD_"))}
        yield kept | {"BUDWOOD_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": hub}


def test_without_a_network_the_error_says_what_to_copy_where(bare_machine, photos, tmp_path, encoder):
    error = run("teach", tmp_path / "m", photos, env=bare_machine, status=1).stderr.splitlines()[-1]
    assert f"huggingface.co/{encoder.spec.repository}/resolve/{encoder.spec.revision}" in error
    assert not (tmp_path / "m").exists()

    place = error.split("copy it to ")[1]
    os.makedirs(os.path.dirname(place))
    with open(place, "wb") as cut_short:
        cut_short.write(b"half")
    assert "damaged" in run("teach", tmp_path / "m", photos, env=bare_machine, status=1).stderr
    shutil.copy(find_weights(encoder.spec), place)
    run("teach", tmp_path / "m", photos, env=bare_machine)


def test_weights_can_come_from_a_folder_and_are_then_cached(bare_machine, photos, tmp_path, encoder):
    (tmp_path / "weights").mkdir()
    shutil.copy(find_weights(encoder.spec), tmp_path / "weights" / "model.safetensors")
    run("teach", tmp_path / "m", photos, "--encoder", tmp_path / "weights", env=bare_machine)
    shutil.rmtree(tmp_path / "weights")
    assert "rusty" in run("predict", tmp_path / "m", next(photos.glob("rusty/*")), env=bare_machine).stdout


def test_a_model_keeps_its_encoder_when_the_presets_move(model, day, monkeypatch):
    before = model.predict(day[0][:3])
    monkeypatch.setitem(presets.PRESETS, "fast", dataclasses.replace(presets.PRESETS["fast"], size=96, resample="BOX"))
    assert budwood.open(model.folder, "fast").predict(day[0][:3]) == before


def test_another_or_an_unknown_encoder_is_refused(model, tmp_path):
    with pytest.raises(budwood.ModelError, match="made with encoder 'fast'"):
        budwood.open(model.folder, "accurate")
    with pytest.raises(budwood.EncoderError, match="'quick' is not an encoder"):
        budwood.open(tmp_path / "new", "quick")
    assert not (tmp_path / "new").exists()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_with_cuda_the_network_runs_in_float_and_its_taps_are_harmlessly_near(encoder, day, monkeypatch):
    """Where the provider is missing, the runtime takes the same graph on the processor."""
    pixels = encoder.pixels(day[0][0])
    in_integers = encoder.embed(pixels)
    monkeypatch.setattr("budwood.encoders.encoder.has_cuda", lambda: True)
    in_float = Encoder.named("fast").embed(pixels)
    assert 0 < np.linalg.norm(in_float.late - in_integers.late) < HARMLESS_LATE
    assert np.sqrt(np.square(in_float.early - in_integers.early).mean()) < HARMLESS_EARLY


def test_a_model_in_float_and_one_in_integers_can_be_merged(model, dusk, tmp_path, encoder):
    older = budwood.open(tmp_path / "older", Encoder(dataclasses.replace(encoder.spec, int8=False), encoder.graph))
    older.teach(dusk[0][:24], dusk[1][:24], expert="dusk")
    assert model.merge(older.folder).added == ("dusk",)
    answers = model.predict(dusk[0][24:54])
    assert np.mean([a.label == label for a, label in zip(answers, dusk[1][24:], strict=False)]) > 0.7
    assert np.mean([answer.unfamiliar for answer in answers]) < 0.3
