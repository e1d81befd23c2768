"""Which stage's model a run delivers."""

from collections.abc import Sequence

from vx.errors import UserError
from vx.runs.held_out import HeldOut, Names, merit, on_folds, on_split
from vx.runs.setup import Setup

MARGIN = 0.005  # A later stage tends to cost more, so it must win by this much.


def best_of(setups: Sequence[Setup], scenes: Names) -> Setup:
    """Each stage challenges the best before it, on the images that neither has learnt from."""
    best, *others = setups
    if not others:
        return best
    data, standing = best.data, _judge(best, scenes)
    how = "validation" if data.splits.parts["validation"] else "cross-validation"
    for setup in others:
        found = _judge(setup, scenes)
        shared = set(standing.samples) & set(found.samples) if standing and found else set()
        if not (standing and found and shared):
            data.remark(f"'{setup.stage.name}' isn't kept, since the labels are too few to judge it.")
            continue
        before, after = merit(standing, data, shared), merit(found, data, shared)
        is_better = after > before + MARGIN
        data.remark(
            f"'{setup.stage.name}' {'is' if is_better else 'is not'} kept: in {how} on {len(shared)} images "
            f"it scores {after:.1%}, and '{best.stage.name}' {before:.1%}."
        )
        if is_better:
            best, standing = setup, found
    return best


def check_judgeable(setup: Setup, setting: str) -> None:
    """Call this before long work."""
    if not setup.card.has_head:
        raise UserError(f"{setting}: the stage '{setup.stage.name}' makes no classifier.")
    if not (setup.data.splits.parts["validation"] or setup.learner.can_cross_validate):
        raise UserError(
            f"{setting}: the stage '{setup.stage.name}' can't be cross-validated. Set split.validation."
        )


def _judge(setup: Setup, scenes: Names) -> HeldOut | None:
    if setup.data.splits.parts["validation"]:
        return on_split("validation", setup)
    return on_folds(setup, scenes)
