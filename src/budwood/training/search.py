"""Choosing a design without training it: GP-UCB with sequential domain reduction, on the spectral score."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from bayes_opt import BayesianOptimization, SequentialDomainReductionTransformer
from bayes_opt.acquisition import UpperConfidenceBound

from budwood.core.settings import Ear
from budwood.core.taps import Floats, Indices
from budwood.experts.designs import Design, Space
from budwood.training.adaptors import BATCH, AdaptorSet, Inputs, seeded
from budwood.training.spectral import spectral_score

RANDOM_FIRST = 5
LEAST_WINDOW = 0.3  # of a coordinate; a narrower one would hold a single choice


class _SampledBound(UpperConfidenceBound):
    """Takes the best of random points. Designs change in steps, so polishing a point by gradient only costs time."""

    def suggest(self, *arguments: Any, **options: Any) -> Any:
        options.update(n_random=2000, n_smart=0)
        return super().suggest(*arguments, **options)


def scoring_batch(inputs: Inputs, seed: int) -> tuple[list[torch.Tensor], torch.Tensor]:
    """The images that every candidate is scored on."""
    with seeded(seed):
        return inputs.batch(torch.randperm(len(inputs))[:BATCH])


def spectral_scorer(inputs: Inputs, seed: int) -> Callable[[Design], float]:
    maps, _ = scoring_batch(inputs, seed)

    def score(design: Design) -> float:
        with torch.no_grad():
            networks = AdaptorSet(design, inputs, seed).members
            features = [network.features(maps[network.tap]).cpu().numpy() for network in networks]
        return spectral_score(features, design.parameters)

    return score


def search(space: Space, score: Callable[[Design], float], candidates: int, seed: int) -> Design:
    """The best of this many candidates."""
    names = [f"{tap} {name}" for tap, name in space.variables]
    score, tried = functools.cache(score), []

    def objective(**point: float) -> float:
        tried.append(space.decode([point[name] for name in names]))
        return score(tried[-1])

    optimiser = BayesianOptimization(
        objective,
        dict.fromkeys(names, (0.0, 1.0)),
        _SampledBound(),
        random_state=seed,
        verbose=0,
        bounds_transformer=SequentialDomainReductionTransformer(minimum_window=LEAST_WINDOW),
    )
    optimiser.set_gp_params(n_restarts_optimizer=0)
    first = min(RANDOM_FIRST, candidates)
    with warnings.catch_warnings(action="ignore"):  # it warns whenever a window meets the cube's edge
        optimiser.maximize(first, candidates - first)
    return max(tried, key=score)


def design_and_train(space: Space, maps: Sequence[Floats], labels: Indices, recipe: Ear) -> tuple[Design, bytes]:
    """The design that a recipe leads to, and its trained adaptors as ONNX."""
    inputs = Inputs(maps, labels)
    if recipe.form == "searched":
        design = search(space, spectral_scorer(inputs, recipe.seed), recipe.candidates, recipe.seed)
    else:
        design = space.fixed(recipe.form)
    return design, train(design, inputs, recipe)


def train(design: Design, inputs: Inputs, recipe: Ear) -> bytes:
    adaptors = AdaptorSet(design, inputs, recipe.seed)
    adaptors.learn(inputs, recipe.epochs, recipe.seed)
    return adaptors.export()
