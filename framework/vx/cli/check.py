"""`vx check`."""

import click

from vx.cli.options import set_option
from vx.console import note, plain


@click.command()
@click.argument("recipe")
@set_option
def check(recipe: str, settings: tuple[str, ...]) -> None:
    """Check RECIPE, and print it with its defaults filled in."""
    from vx.recipe.toml import dump_recipe
    from vx.tools.check import checked_recipe

    click.echo(plain(dump_recipe(checked_recipe(recipe, settings))), nl=False)
    note(f"{recipe} is a valid recipe.", "green")
