"""An exported file gives budwood's answers on plain onnxruntime, starting from image files."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import PIL
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import budwood
from budwood.core.runtime import start_session
from budwood.core.variants import Variant
from budwood.encoders.filter import Filter
from budwood.experts import KINDS
from budwood.experts.adapted import AdaptedExpert
from budwood.experts.ear import Adaptors
from budwood.export import builder, novelty
from budwood.export.builder import Graph
from budwood.export.experts import judge
from budwood.export.file import export
from budwood.export.resizing import pixels
from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.novelty.weibull import Weibull
from budwood.routing.panel import Panel
from budwood.routing.router import Router
from tests.conftest import CLASSES, parts
from tests.test_adapting import murky

CONFIDENCE = 2e-3
NOVELTY = 5e-3  # absolute, or as a share
INT8 = 20  # times those: one rounding of an activation can go the other way
QUICK_EAR = budwood.Ear(form="all", epochs=10)


@pytest.fixture(scope="module")
def probes(tmp_path_factory, day, dusk):
    """Files of familiar images, of strange ones, and of those between two classes or two conditions."""
    light, dark, fog = day[0], dusk[0], murky(3, 4)[0]
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8))
    familiar = [*light[:4], *dark[:2], *fog[:2], light[4].resize((300, 170))]
    strange = [*parts(1, classes=["gear"])[0], *parts(1, "smear")[0], noise, Image.new("RGB", (1, 1))]
    between = [Image.blend(light[5], other, share) for other in (dark[5], fog[2], light[6]) for share in (0.5, 0.7)]
    folder = tmp_path_factory.mktemp("probes")
    for number, image in enumerate([*familiar, *strange, *between]):
        image.save(folder / f"{number:02}.jpg", quality=90)
    light[7].resize((1001, 700)).save(folder / "large.png", compress_level=0)
    return sorted(folder.iterdir())


def read(file):
    with Image.open(file) as image:
        return np.asarray(image.convert("RGB"))


def plain_session(file, options=None):
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options)


def answers_of(file, probes):
    session = plain_session(file)
    names = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    for probe in probes:
        label, expert, confidence, novelty, unfamiliar = (o.item() for o in session.run(None, {"image": [read(probe)]}))
        yield budwood.Prediction("", names["classes"][label], confidence, names["experts"][expert], novelty, unfamiliar)


def agree(model, probes, panel=None, slack=1):
    """Export the model, or other experts on its encoder, and compare. The result is budwood's own answers."""
    file, panel = model.folder.with_suffix(".onnx"), panel or model.panel()
    export(panel, model.encoder, file)
    seen = model.encoder.with_maps(panel.reads_maps).see_many([Frame(str(probe), str(probe)) for probe in probes])
    expected = [panel.decide(one.taps).prediction(one.frame) for one in seen]
    for found, wanted, one in zip(answers_of(file, probes), expected, seen, strict=True):
        assert found.confidence == pytest.approx(wanted.confidence, abs=slack * CONFIDENCE), wanted
        assert found.novelty == pytest.approx(wanted.novelty, abs=slack * NOVELTY, rel=slack * NOVELTY), wanted
        assert found.unfamiliar == (found.novelty > 1)
        *_, second, first = 0, *np.sort(panel.experts[wanted.expert].judge(one.taps).probabilities[0])
        if first - second > slack * CONFIDENCE:  # a tie may fall either way
            assert (found.label, found.expert) == (wanted.label, wanted.expert), wanted
    return expected


def computed(work, dtype, shape):
    """A function of one array, through ONNX."""
    graph = Graph("test")
    graph.output("result", work(graph.input("given", dtype, shape)), None)
    session = start_session(graph.finished())
    return lambda array: session.run(None, {"given": np.asarray(array)})[0]


def test_every_kind_of_expert_can_be_exported():
    assert {*KINDS.values(), AdaptedExpert} <= judge.registry.keys()


@pytest.fixture(scope="module")
def resize(encoder):
    return computed(lambda picture: pixels(picture, encoder.spec), np.uint8, ("height", "width", 3))


@given(st.integers(1, 700), st.integers(8, 700))
@example(1, 1)
@example(160, 160)
@example(224, 160)
@example(641, 643)
@example(400, 295)
@example(400, 296)
@example(1080, 1921)
@example(2300, 2245)
def test_resizing_gives_the_bytes_that_the_encoder_gets(resize, encoder, height, width):
    if int(PIL.__version__.split(".")[0]) < 13:  # which never takes the height first
        height, width = sorted((height, width))
    array = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    picture = decode(Frame("", array), encoder.spec.decode_side).picture
    gaps = np.abs(resize(array).astype(int) - encoder.pixels(picture))
    assert gaps.max() <= (0 if min(height, width) < 960 else 1)
    assert gaps.mean() < 0.1


@given(st.lists(st.integers(0, 6), min_size=1, max_size=40))
@example([0] * 300)
@example([0, 1, 2, 3] * 10)
def test_calibration_agrees_with_few_scores_and_with_equal_ones(held_out):
    weibull, distances = Weibull.fit(np.array(held_out, float)), np.array([0, 0.3, 1, 2, 2.5, 6, 40, 4000])
    surprise = computed(lambda distance: novelty.weibull_surprise(weibull, distance), np.float64, ())
    np.testing.assert_allclose(list(map(surprise, distances)), weibull.surprise(distances), atol=1e-9)


def test_one_kernel_expert(model, probes):
    expected = agree(model, probes)
    assert {answer.unfamiliar for answer in expected} == {True, False}
    assert expected == model.predict(probes)


def test_a_model_of_one_image(tmp_path, encoder, probes):
    model = budwood.open(tmp_path / "one", encoder)
    model.teach(probes[:1], "good")
    agree(model, probes[1:3] + probes[-3:])


def test_adapted_experts_share_the_encoders_weights_and_run_only_when_heard(model, probes, dusk, tmp_path):
    alone = model.export(tmp_path / "alone.onnx").size
    model.adapt(murky(16, 3)[0], unlabelled=True, expert="fog")
    model.teach(dusk[0][10:22], dusk[1][10:22], expert="dusk")
    assert {answer.expert for answer in agree(model, probes, slack=INT8)} == {"day", "dusk", "fog"}

    panel, weights = model.panel(), {tensor.name: tensor for tensor in model.encoder.network().graph.initializer}
    changed = {name: 1.05 * onnx.numpy_helper.to_array(weights[name]) for name in ("bn1.weight", "conv_stem.weight")}
    fog = dataclasses.replace(panel.experts["fog"], reads=Variant(panel.experts["fog"].variant.arrays | changed))
    agree(model, probes[5:8], Panel(1, {"fog": fog}, None), INT8)
    agree(model, probes, dataclasses.replace(panel, experts={**panel.experts, "fog": fog}), INT8)
    assert (tmp_path / "model.onnx").stat().st_size < 1.5 * alone

    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = plain_session(tmp_path / "model.onnx", options)
    session.run(None, {"image": [read(probes[0])] * 2 + [read(probes[6])]})
    operators = [event["args"].get("op_name") for event in json.loads(Path(session.end_profiling()).read_text())]
    assert operators.count("ReduceL2") == 2 * (3 + 1)  # each pass normalises two late taps


def test_experts_share_the_say_where_the_router_is_unsure(model, probes, day, dusk):
    images = [*day[0][10:22], *dusk[0][10:22], *murky(12, 3)[0]]
    model.teach(images, [*CLASSES, *"abcdefgh"] * 3, expert="many")
    light, many = model.panel().experts["day"], model.panel().experts["many"]
    experts = {
        "day": light,
        "many": many,
        "muddled": dataclasses.replace(light, classes=light.classes[::-1]),
        "vague": dataclasses.replace(many, classes=many.classes[::-1], sharpness=many.sharpness / 3),
        "filtered": AdaptedExpert(light, Variant(Filter.neutral(160, despeckle=True).arrays()), ""),
    }
    random = np.random.default_rng(0)
    router = Router(random.normal(0, 0.1, (5, model.panel().router.weights.shape[1])).astype(np.float32), np.zeros(5))
    assert len({answer.expert for answer in agree(model, probes, Panel(1, experts, router), INT8)}) > 2


def test_the_accurate_encoder_stays_in_int8_behind_a_filter(tmp_path, probes, day):
    model = budwood.open(tmp_path / "accurate", "accurate")
    model.teach(day[0][10:18], day[1][10:18], expert="day")
    light, front = model.panel().experts["day"], Filter.neutral(model.encoder.spec.size, despeckle=True)
    experts = {"day": light, "filtered": AdaptedExpert(light, Variant(front.arrays()), "")}
    width = len(light.centre) + len(light.familiarity.scene.mean)
    panel = Panel(1, experts, Router(np.zeros((2, width), np.float32), np.arange(2.0)))
    agree(model, probes[::4], panel, 3 * INT8)  # one grey level in one pixel moves this small expert's novelty by 0.2
    assert (tmp_path / "accurate.onnx").stat().st_size < 30e6
    nodes = onnx.load(tmp_path / "accurate.onnx").graph.node
    names = [node.name for loop in nodes if loop.op_type == "Loop" for node in loop.attribute[0].g.node if node.name]
    assert len(set(names)) == len(names) > 300  # onnxruntime 1.20 refuses a transformer whose nodes have no names


@pytest.fixture(scope="module")
def ears(tmp_path_factory, encoder, day, dusk):
    model = budwood.open(tmp_path_factory.mktemp("ears") / "model", encoder)
    model.teach(day[0][10:40], day[1][10:40], expert="day", method=QUICK_EAR)
    model.teach(dusk[0][10:30], dusk[1][10:30], expert="dusk", method=budwood.Ear(form="final", epochs=30))
    return model


def test_ear_experts_with_no_router_and_beside_a_kernel_expert(ears, probes, tmp_path):
    assert ears.panel().router is None
    assert {answer.expert for answer in agree(ears, probes)} == {"day", "dusk"}
    mixed = budwood.open(shutil.copytree(ears.folder, tmp_path / "mixed"), ears.encoder)
    mixed.teach(*murky(8, 3), expert="fog", method="kernel")
    assert {answer.expert for answer in agree(mixed, probes)} == {"day", "dusk", "fog"}


def test_an_ear_expert_that_samples_is_exported_as_its_mean_and_says_so(ears, probes, tmp_path):
    mean = ears.panel().experts["day"]
    drawing = Adaptors(mean.adaptors.graph, mean.adaptors.design, dataclasses.replace(QUICK_EAR, sampling=True))
    panel = Panel(1, {"day": dataclasses.replace(mean, adaptors=drawing)}, None, reads_maps=True)
    (note,) = export(panel, ears.encoder, tmp_path / "drawn.onnx").notes
    assert "'day' draws its bits" in note
    expected = ears.predict(probes[:6], expert="day")
    for found, wanted in zip(answers_of(tmp_path / "drawn.onnx", probes[:6]), expected, strict=True):
        assert (found.label, found.confidence) == (wanted.label, pytest.approx(wanted.confidence, abs=CONFIDENCE))


def test_an_imported_classifier_as_it_came_and_once_it_is_corrected(tmp_path, monkeypatch, probes, day):
    import timm
    import torch

    monkeypatch.setenv("BUDWOOD_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=4).eval()
    torch.nn.init.normal_(network.get_classifier().weight)
    budwood.import_classifier(tmp_path / "own", network, day[0][10:30], unlabelled=True, size=48)
    model = budwood.open(tmp_path / "own")
    agree(model, probes)
    model.teach(*parts(6, classes=["gear"]), expert="imported")
    model.rename("1", label="3")
    model.forget(label="0")
    assert "gear" in {answer.label for answer in agree(model, probes)}


def test_the_command_needs_no_torch_and_the_pages_example_runs(model, probes, tmp_path, monkeypatch):
    model.rename('très "bon"', label=model.predict(probes[0]).label)
    monkeypatch.chdir(tmp_path)
    without_torch = "import sys; sys.modules['torch'] = None; from budwood.cli import main; main()"
    said = subprocess.check_output([sys.executable, "-c", without_torch, "export", "model", "line.onnx"], text=True)
    assert said.startswith("Exported version 2: 1 expert and 4 classes, in ")
    onnx.checker.check_model("line.onnx", full_check=True)
    assert [(opset.domain, opset.version) for opset in onnx.load("line.onnx").opset_import] == [("", 18)]

    shutil.copy(probes[0], "part.jpg")
    page, names = (Path(__file__).parents[1] / "docs" / "export.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["classes"][names["label"][0]] == 'très "bon"'

    batch = np.stack([read(probe) for probe in probes[:5]])
    together, none = (names["session"].run(None, {"image": images}) for images in (batch, batch[:0]))
    assert together[3] == pytest.approx([one.novelty for one in model.predict(probes[:5])], abs=NOVELTY, rel=NOVELTY)
    assert [output.shape for output in none] == [(0,)] * 5


def test_it_replaces_only_an_onnx_file_and_only_with_a_whole_one(model, tmp_path, monkeypatch):
    (tmp_path / "notes.onnx").write_text("Not a model at all.")
    (tmp_path / "folder.onnx").mkdir()
    (tmp_path / "link.onnx").symlink_to(model.folder / "model.sqlite")
    (tmp_path / "line.onnx").touch()
    assert model.export(tmp_path / "line.onnx").size == (tmp_path / "line.onnx").stat().st_size
    untaught = budwood.open(tmp_path / "untaught", model.encoder)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    for name, message in (
        *((name, "not an ONNX file") for name in ("notes.onnx", "folder.onnx", "link.onnx")),
        *((f"model/{name}", "does not end in") for name in ("model.sqlite", "model.sqlite-journal", "budwood.toml")),
        ("missing/line.onnx", "no folder"),
    ):
        with pytest.raises(budwood.InputError, match=message):
            model.export(tmp_path / name)
    with pytest.raises(budwood.ModelError, match="not been taught"):
        untaught.export(tmp_path / "line.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(builder, "MOST_BYTES", 2_000_000)
        with pytest.raises(budwood.ModelError, match="at most 2 MB"):
            model.export(tmp_path / "line.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda handle: os.close(-1))
        with pytest.raises(OSError, match="descriptor"):
            model.export(tmp_path / "line.onnx")
    assert contents() == before
    model.forget(label="rusty")
    assert "rusty" not in model.export(tmp_path / "line.onnx").classes
