"""`vx check`."""

from contextlib import suppress
from typing import Any

from vx.arguments import checked
from vx.components.registry import Choice, datasets, strategies
from vx.errors import UserError
from vx.recipe.checked import Recipe
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides
from vx.recipe.stages import TAGS_NOT_TAKEN


@checked
def check(recipe: RecipeSource, set: Overrides = ()) -> dict[str, Any]:
    """Check a recipe without reading its images, and return it with every default filled in."""
    return checked_recipe(recipe, set).as_table()


def checked_recipe(recipe: RecipeSource, settings: Overrides) -> Recipe:
    found = load_recipe(recipe, settings)
    # An outline is quick to read, but doesn't show what the strategy inherits.
    unsure = [stage for stage in found.stages if not _takes_tags(strategies.outline(stage.strategy.name))]
    if unsure and _has_tags(found.dataset):
        unfit = [stage.name for stage in unsure if not _takes_tags(strategies.load(stage.strategy.name))]
        if unfit:
            raise UserError("\n".join(f"stage.{name}: {TAGS_NOT_TAKEN}" for name in unfit))
    return found


def _takes_tags(strategy: object) -> bool:
    if getattr(strategy, "takes_tags", False):
        return True
    # Until it is built, only what its class declares shows that it needs no labels.
    for name in ("uses_labels", "makes_head"):
        if isinstance(declared := getattr(strategy, name, None), bool):
            return not declared
    return hasattr(getattr(strategy, "scoring", None), "vote")


def _has_tags(dataset: Choice) -> bool:
    if dataset.options.get("tags") is None and dataset.options.get("labels"):
        with suppress(UserError):  # The run says what is wrong with the files.
            return not datasets.build(dataset).label_kind().is_exclusive
    return dataset.options.get("tags") is True
