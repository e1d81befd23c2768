"""Bringing the tables of a stored recipe up to the present format."""

from typing import Any

from vx.recipe.checked import plain_values
from vx.recipe.schema import FORMAT, Augment


def migrate(tables: dict[str, Any]) -> None:
    if tables.get("format") != 1:
        return
    tables["format"] = FORMAT
    # A run saved every setting of a `strong` view, and one at its default meant "as in the weak view".
    neutral = plain_values(Augment())
    del neutral["extra"]
    for stage in tables["stage"]:
        strategy, weak = stage.get("strategy"), stage.get("augment")
        strong = strategy.get("strong") if isinstance(strategy, dict) else None
        if (
            isinstance(strong, dict)
            and isinstance(weak, dict)
            and strong.keys() == weak.keys() == neutral.keys()
        ):
            strong |= {key: weak[key] for key, value in strong.items() if value == neutral[key]}
