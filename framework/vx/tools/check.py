"""`vx check`."""

from typing import Any

from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides


def check(recipe: RecipeSource, set: Overrides = ()) -> dict[str, Any]:
    """Check a recipe without reading its images, and return it with every default filled in."""
    return load_recipe(recipe, set).as_table()
