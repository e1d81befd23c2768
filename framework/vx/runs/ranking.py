"""Ranking a comparison's finished variants, and saying what their differences mean."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from vx.errors import some
from vx.runs.uncertainty import Spread, difference, summarise
from vx.runs.variants import Variant

METRIC_WORDS = {
    "score": "the mean of accuracy and balanced accuracy",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "map": "mAP",
}


@dataclass(frozen=True)
class Ranked:
    name: str
    method: str
    labels: int
    used_unlabeled: bool
    validation: Spread
    test: Spread | None
    seconds: float
    runs: list[str]


@dataclass(frozen=True)
class Comparison:
    ranked_on: str
    metric: str
    seeds: int
    variants: list[Ranked]
    verdicts: list[str]
    page: str

    @property
    def method(self) -> str:
        return f"Ranked by {METRIC_WORDS[self.metric]}. Times leave out reading and caching the images."

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def rank(variants: list[Variant], split: str, metric: str, seeds: int, page: str) -> Comparison:
    rows = {variant.name: _row(variant, split, metric) for variant in variants}
    ranked = sorted(variants, key=lambda variant: -rows[variant.name].validation.mean)
    verdicts = _verdicts(ranked, split, metric, seeds)
    return Comparison(split, metric, seeds, [rows[variant.name] for variant in ranked], verdicts, page)


def _row(variant: Variant, split: str, metric: str) -> Ranked:
    results, tests = [run.read_result() for run in variant.runs], variant.outcomes("test")
    return Ranked(
        name=variant.name,
        method=variant.method,
        labels=round(fmean(result.images["train"] for result in results)),
        used_unlabeled=variant.used_unlabeled,
        validation=summarise(variant.outcomes(split), metric),
        test=summarise(tests, metric) if all(tests) else None,
        seconds=fmean(sum(stage.work_seconds for stage in result.stages) for result in results),
        runs=[str(run.folder) for run in variant.runs],
    )


def _verdicts(ranked: list[Variant], split: str, metric: str, seeds: int) -> list[str]:
    def judge(first: Variant, second: Variant) -> tuple[str, float, bool]:
        gap, noise = difference(first.outcomes(split), second.outcomes(split), metric)
        return f"{100 * gap:+.1f} \N{PLUS-MINUS SIGN} {100 * noise:.1f} points", gap, abs(gap) > noise

    verdicts = []
    for variant in ranked[1:]:
        text, _, is_clear = judge(ranked[0], variant)
        verdict = "a clear lead" if is_clear else "within noise"
        verdicts.append(f"'{ranked[0].name}' against '{variant.name}', image by image: {text}, {verdict}.")
    for variant in ranked:
        if variant.twin:
            text, gap, is_clear = judge(variant, variant.twin)
            answer = "No, they hurt" if gap < 0 else "Yes"
            verdicts.append(
                f"Did the unlabelled images help '{variant.name}'? "
                f"{answer if is_clear else 'The difference is within noise'}: {text}."
            )
    if fixed := [variant.name for variant in ranked if not variant.is_seeded]:
        verdicts.append(f"Run once, since no seed enters: {some(fixed)}.")
    if seeds == 1 and len(fixed) < len(ranked):
        verdicts.append("With one seed, the luck of training isn't counted in these intervals.")
    elif seeds == 2 and len(fixed) < len(ranked):
        verdicts.append("Two seeds give very wide intervals. Use three or more.")
    return verdicts
