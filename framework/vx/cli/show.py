"""`vx show`."""

import click

from vx.console import plain, wrapped
from vx.recipe.bundled import bundled_recipes, find_recipe


@click.command()
@click.argument("name")
def show(name: str) -> None:
    """Show a plugin's options, or a bundled recipe.

    NAME is like strategies/simclr or recipes/quickstart.
    """
    from vx.tools.show import describe, find_component

    if name.startswith("recipes/") or name in bundled_recipes():
        click.echo(plain(find_recipe(name).read_text(encoding="utf-8")), nl=False)
        return
    text, options = describe(*find_component(name))
    click.echo(click.wrap_text(plain(text), preserve_paragraphs=True))
    for option in options:
        title = f"{option.name}: {option.kind}"
        if option.default is None:
            title += " (required)"
        elif option.default:
            title += f" = {option.default}"
        click.echo(wrapped(f"\n{title}"))
        if option.help:
            click.echo(click.wrap_text(plain(option.help), initial_indent="    ", subsequent_indent="    "))
