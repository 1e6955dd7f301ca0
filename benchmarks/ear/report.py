"""The saved results as Markdown tables, with the paper's figures and its significance tests."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.ear.study import DEFAULT, Study

LEVEL = 0.05
REFERENCES = {"styles": "learned_hd_zs_nas", "searches": "spectral"}
LOWER_IS_BETTER = ("parameters", "search seconds")
COUNTS = ("parameters", "answers", "alarms", "rejected", "bits", "milliseconds")
SIZES = ("adaptors", "experts", "search seconds")
UNTESTED = ("adaptors", "bits")
TITLES = {
    "domains": "Two domains (table 11)",
    "stream": "The stream (figure 4)",
    "timing": "Time to score one design (table 10)",
    "searches": "Choosing the second domain's adaptors (table 10)",
    "styles": "Training styles and OOD detection (tables 2 to 9)",
}

Methods = dict[str, dict[str, list[float]]]


def paper_figures() -> dict[tuple[str, str, str], dict[str, float]]:
    """The paper's means, by experiment, table and method. Parameter counts in tables 2 to 8 are less the encoder's."""
    with Path(__file__).with_name("paper.csv").open() as file:
        return {
            (row.pop("experiment"), row.pop("table"), row.pop("method")): {k: float(v) for k, v in row.items() if v}
            for row in csv.DictReader(file)
        }


def significance(samples: dict[str, list[float]], reference: str) -> dict[str, int]:
    """The methods that differ from the reference, with 1 where the reference ranks higher and -1 where lower.

    Kruskal-Wallis over all methods comes first, then Dunn's test with Bonferroni's correction for all pairs.
    """
    from scikit_posthocs import posthoc_dunn

    groups, names = list(samples.values()), list(samples)
    values = np.concatenate(groups)
    if reference not in samples or len(groups) < 2 or np.ptp(values) == 0 or stats.kruskal(*groups).pvalue >= LEVEL:
        return {}
    ranks = [part.mean() for part in np.split(stats.rankdata(values), np.cumsum(list(map(len, groups)))[:-1])]
    place = names.index(reference)
    chances = posthoc_dunn(groups, p_adjust="bonferroni").to_numpy()[place]
    return {name: int(np.sign(ranks[place] - ranks[n])) for n, name in enumerate(names) if chances[n] < LEVEL}


def _cell(measure: str, values: list[float], printed: float | None, difference: int) -> str:
    form = ",.0f" if measure in COUNTS else ".1f" if measure in SIZES else ".3f"
    text = f"{np.mean(values):{form}}" + (f" ± {np.std(values):.2f}" if form == ".3f" and len(values) > 1 else "")
    text += ("", " ⊕", " ⊖")[-difference if measure in LOWER_IS_BETTER else difference]
    return text if printed is None else f"{text} ({printed:,.0f})" if printed > 99 else f"{text} ({printed:g})"


def table(methods: Methods, printed: dict[str, dict[str, float]], reference: str | None) -> Iterator[str]:
    measures = list(dict.fromkeys(m for row in sorted(methods.values(), key=len, reverse=True) for m in row))
    differences = {
        measure: significance({name: row[measure] for name, row in methods.items() if measure in row}, reference)
        for measure in measures
        if reference and measure not in UNTESTED
    }
    yield "| " + " | ".join(["method", "trials", *measures]) + " |"
    yield "|---" * (len(measures) + 2) + "|"
    families = [name.partition(",")[0] for name in (*printed, *methods)]
    for name in sorted(methods, key=lambda n: (n.startswith(DEFAULT), families.index(n.partition(",")[0]), n)):
        row = methods[name]
        cells = [
            _cell(m, row[m], printed.get(name, {}).get(m), differences.get(m, {}).get(name, 0)) if m in row else ""
            for m in measures
        ]
        yield "| " + " | ".join([name, str(max(map(len, row.values()))), *cells]) + " |"


def against_random(tables: dict[str, Methods]) -> Iterator[str]:
    """Dunn's test is weak with so many pairs, so this pairs the trials of all settings."""
    yield "| searched design against | pairs | points gained | wins, ties, losses | Wilcoxon p |"
    yield "|---|---|---|---|---|"
    for other in ("random", "spectral, random points", "finetune_final"):
        pairs = [
            pair
            for methods in tables.values()
            if {"spectral", other} <= methods.keys()
            for pair in zip(methods["spectral"]["accuracy"], methods[other]["accuracy"], strict=False)
        ]
        gains = np.array([ours - theirs for ours, theirs in pairs])
        if gains.any():
            tally = ", ".join(str((np.sign(gains) == sign).sum()) for sign in (1, 0, -1))
            chance = stats.wilcoxon(gains).pvalue
            yield f"| {other} | {len(gains)} | {100 * gains.mean():.1f} | {tally} | {chance:.2g} |"


def report(study: Study) -> Iterator[str]:
    figures = paper_figures()
    for experiment, title in TITLES.items():
        if not (tables := study.results(experiment)):
            continue
        yield f"\n## {title}\n\n`python -m benchmarks.ear {experiment}{' --paper' * (study.scale.name == 'paper')}`"
        for name, methods in sorted(tables.items()):
            printed = {key[2]: row for key, row in figures.items() if key[:2] == (experiment, name)}
            yield f"\n### {name}\n"
            yield from table(methods, printed, REFERENCES.get(experiment))
        if experiment == "searches":
            yield "\n### All settings, paired by trial\n"
            yield from against_random(tables)
