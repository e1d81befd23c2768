"""Which stage's model a run delivers."""

from collections.abc import Sequence

from vx.errors import UserError
from vx.runs.held_out import HeldOut, Names, gain, on_folds, on_split
from vx.runs.setup import Setup

MARGIN = 0.005  # A later stage tends to cost more, so it must win by this, and by a standard error.


def best_of(setups: Sequence[Setup], scenes: Names) -> Setup:
    """Each stage challenges the best before it, on the images that neither has learnt from."""
    best, *others = setups
    if not others:
        return best
    data, to_beat = best.data, _judge(best, scenes)
    how = "validation" if data.splits.parts["validation"] else "cross-validation"
    for setup in others:
        found = _judge(setup, scenes)
        change = gain(to_beat, found, data.target) if to_beat and found else None
        if not change:
            data.remark(f"'{setup.stage.name}' isn't kept, since the labels are too few to judge it.")
            continue
        margin = max(MARGIN, change.error)
        is_better = change.value > margin
        data.remark(
            f"'{setup.stage.name}' {'is' if is_better else 'is not'} kept. In {how} on {change.images} "
            f"images it scores {change.after:.1%} and '{best.stage.name}' {change.before:.1%}, where "
            f"a lead of {100 * margin:.1f} points counts."
        )
        if is_better:
            best, to_beat = setup, found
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
