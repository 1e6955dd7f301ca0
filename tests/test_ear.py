"""The facts of the EAR paper, on arrays."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from budwood import Ear, InputError
from budwood.core.taps import Taps
from budwood.drift.window import Window
from budwood.experts.designs import Space
from budwood.experts.ear import Adaptors, held_out_rows
from budwood.experts.hypervectors import bundle, expected_hamming, hadamard_codes, hamming, majority_chance
from budwood.novelty.weibull import Weibull
from budwood.training.adaptors import AdaptorSet, Inputs, focal_loss
from budwood.training.graphs import shrink
from budwood.training.search import search
from budwood.training.spectral import adjusted_mutual_information, spectral_score, spectrum

SHAPES = ((8, 4, 4), (12, 7, 7), (40,))
B3_SHAPES = ((16, 112, 112), (40, 56, 56), (56, 28, 28), (112, 14, 14), (136, 14, 14), (232, 7, 7), (1536,))
B3_PARAMETERS = 14_358_406


def inputs(shapes=SHAPES, classes=3, count=12):
    random = np.random.default_rng(0)
    return Inputs([random.normal(2, 3, (count, *s)).astype(np.float32) for s in shapes], np.arange(count) % classes)


def clusters(seed):
    """Eight clusters of eight points, in an order that depends on the seed."""
    random = np.random.default_rng(seed)
    truth = random.permutation(64) % 8
    return 50 * np.eye(32)[truth] + random.normal(size=(64, 32)), truth


@pytest.mark.parametrize(("adaptors", "classes", "bits"), [(1, 2, 63), (7, 9, 63), (8, 8, 127), (7, 31, 255)])
def test_codes_are_equally_far_apart_and_balanced(adaptors, classes, bits):
    codes = hadamard_codes(adaptors, classes, seed=0).reshape(adaptors * classes, bits)
    packed = np.packbits(codes, axis=1)
    np.testing.assert_array_equal(hamming(packed, packed), (1 - np.eye(len(codes))) * (bits + 1) / 2)
    assert set(codes.sum(axis=1)) == {(bits - 1) // 2}


def test_the_papers_final_layer_adaptor_has_100863_parameters():
    design = Space(B3_SHAPES, classes=31).fixed("final")
    adaptors = AdaptorSet(design, inputs(B3_SHAPES, 31, count=2), seed=0)
    assert design.parameters == sum(weight.numel() for weight in adaptors.parameters()) == 100_863


@pytest.mark.parametrize(("classes", "printed"), [(7, 41_575_351), (16, 69_281_207), (31, 124_864_951)])
def test_the_all_layers_form_has_the_totals_of_the_papers_tables(classes, printed):
    assert Space(B3_SHAPES, classes).fixed("all").parameters + B3_PARAMETERS == printed


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=15, max_size=15), st.integers(2400, 200_000))
def test_every_point_decodes_within_the_cap_and_counts_its_parameters_as_torch_does(point, cap):
    design = Space(SHAPES, 3, cap).decode(point)
    assert design.parameters == sum(weight.numel() for weight in AdaptorSet(design, inputs(), 0).parameters()) <= cap


def test_a_cap_that_nothing_fits_names_the_smallest_design():
    with pytest.raises(InputError, match="2,000 parameters; the smallest has 2,367"):
        Space.of([np.zeros((1, *shape)) for shape in SHAPES], 3, Ear(max_parameters=2000))


def test_a_search_stays_within_a_million_parameters_unless_told_otherwise():
    maps = [np.zeros((1, 192, 4, 4))] * 6 + [np.zeros((1, 1280))]
    spaces = [Space.of(maps, 31, recipe) for recipe in (Ear(), Ear(max_parameters=10**7))]
    usual, larger = (space.decode([1] * len(space.variables)).parameters for space in spaces)
    assert usual <= 1_000_000 < larger


@pytest.mark.parametrize("adaptors", [1, 2, 3, 6])
def test_the_expected_distance_is_the_mean_over_the_papers_draws(adaptors):
    random = np.random.default_rng(0)
    chances, prototypes = random.random((adaptors, 63)), np.packbits(random.random((4, 63)) < 0.5, axis=1)
    draws = bundle(random.random((adaptors, 20_000, 63)) < chances[:, None])
    drawn = hamming(np.packbits(draws, axis=1), prototypes).mean(axis=0)
    np.testing.assert_allclose(expected_hamming(majority_chance(chances)[None], prototypes)[0], drawn, atol=0.15)


def test_the_focal_loss_is_equation_5():
    logits, targets = torch.tensor([[[2.0, -1.0]]]), torch.tensor([[[1.0, 1.0]]])
    right = logits.sigmoid().flatten().numpy()
    expected = np.mean(-np.array([0.25, 0.5]) * (1 - right) ** 2 * np.log(right))
    assert focal_loss(logits, targets, torch.tensor([[[0.25, 0.5]]])).item() == pytest.approx(expected)


def test_a_bit_that_all_classes_share_still_has_weight():
    weights = AdaptorSet(Space(SHAPES, 2).fixed("final"), inputs(classes=2), 0).weights
    assert weights.min().item() == pytest.approx(0.05)
    assert weights.max().item() == 0.5


@pytest.mark.parametrize(("side", "grid"), [(7, 4), (13, 4), (12, 4), (7, 2), (4, 1)])
def test_shrinking_is_adaptive_average_pooling(side, grid):
    maps = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(shrink(maps, grid), torch.nn.functional.adaptive_avg_pool2d(maps, grid))


@pytest.mark.parametrize("seed", range(3))
def test_torch_and_onnx_agree_on_trained_adaptors(seed):
    space, given = Space(SHAPES, 3), inputs()
    design = space.decode(np.random.default_rng(seed).random(len(space.variables)))
    adaptors = AdaptorSet(design, given, seed)
    adaptors.learn(given, 5, seed)
    expected = adaptors(given.batch(torch.arange(12))[0]).sigmoid().numpy(force=True)
    exported = Adaptors(adaptors.export(), design, Ear())
    taps = Taps(np.zeros((12, 1)), np.zeros((12, 1)), tuple(tap.numpy() for tap in given.maps))
    np.testing.assert_allclose([exported.chances(taps, row) for row in range(12)], expected, atol=1e-5)


def test_weibull_is_sane_on_mostly_zero_distances():
    held_out = np.concatenate([np.zeros(450), np.random.default_rng(0).integers(1, 8, 50)])
    zero, one, seven, twenty = 1 - np.exp(-Weibull.fit(held_out).surprise(np.array([0.0, 1, 7, 20])))
    assert zero < 0.5 < one < 0.95 < seven < twenty


def test_weibull_scores_are_uniform_on_its_own_distribution():
    distances = 20 * np.random.default_rng(0).weibull(2, 4000)
    scores = 1 - np.exp(-Weibull.fit(distances[:2000]).surprise(distances[2000:]))
    assert (scores >= 0.7).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("held_out", [np.zeros(500), np.array([3.0]), np.arange(5.0), 3 + np.arange(50) / 1e4])
def test_calibration_keeps_ranking_where_there_is_little_to_fit(held_out):
    surprises = Weibull.fit(held_out).surprise(np.array([0.0, 10, 60, 120]))
    assert np.isfinite(surprises).all()
    assert surprises[0] < 1
    assert (np.diff(surprises) > 0).all()


def test_near_copies_are_held_out_together_and_every_class_keeps_an_image():
    late = np.tile(np.random.default_rng(0).normal(size=(21, 16)), (2, 1))
    labels = np.tile([0] * 20 + [1], 2)
    held = held_out_rows(late, labels)
    np.testing.assert_array_equal(held[:21], held[21:])
    assert (held.sum(), held[labels == 1].any()) == (8, False)


def test_the_spectrum_finds_clusters_and_scores_constant_features_low():
    features, truth = clusters(0)
    expressivity, found = spectrum(features)
    assert adjusted_rand_score(truth, found) == 1
    assert expressivity >= 8
    assert spectrum(np.ones((64, 32)))[0] < 1.5


@pytest.mark.parametrize(("groups", "changed"), [(2, 0), (2, 0.3), (15, 0.5), (40, 1)])
def test_redundancy_is_scikit_learns_adjusted_mutual_information(groups, changed):
    random = np.random.default_rng(0)
    first = random.integers(groups, size=128)
    second = np.where(random.random(128) < changed, 2 * random.integers(3, size=128), first)
    assert adjusted_mutual_information(first, second) == pytest.approx(adjusted_mutual_info_score(first, second))


def test_size_and_redundancy_lower_the_spectral_score():
    first, other = clusters(0)[0], clusters(1)[0]
    alone = spectral_score([first], 0)
    assert spectral_score([first], 1_000_000) == pytest.approx(alone - 3)
    assert spectral_score([first, first], 0) == pytest.approx(2 * alone - 5)
    assert spectral_score([first, other], 0) == pytest.approx(alone + spectral_score([other], 0), abs=0.5)


def test_the_search_improves_on_its_random_start_and_scores_no_design_twice():
    scored = []

    def score(design):
        scored.append(design)
        return design.parameters / 1e5

    best = search(Space(SHAPES, 3), score, candidates=20, seed=0)
    assert best.parameters > max(design.parameters for design in scored[:5])
    assert all(a != b for a, b in itertools.combinations(scored, 2))


def test_the_window_needs_30_high_scores_in_a_full_window():
    alarm = Window()
    assert not any(alarm.update(surprise) for surprise in ([1.21] * 29 + [1.2] * 21) * 3)
    alarm = Window()
    assert [frame for frame in range(120) if alarm.update(9)] == [49, 99]
