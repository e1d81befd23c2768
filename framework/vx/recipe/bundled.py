"""Finding a recipe by its path or by the name of a bundled one."""

from pathlib import Path

from vx.errors import UserError, did_you_mean

PACKAGE = Path(__file__).parents[1]


def recipes_folder() -> Path:
    """A wheel holds the recipes inside the package; a checkout, at its root."""
    return PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parents[1] / "recipes"


def bundled_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(recipes_folder().glob("*.toml"))}


def find_recipe(name: str | Path) -> Path:
    path, bundled = Path(name).expanduser(), bundled_recipes()
    if path.is_file():
        return path
    if path.stem in bundled and path.suffix in ("", ".toml") and str(path.parent) in (".", "recipes"):
        return bundled[path.stem]
    if (path / "recipe.toml").is_file():
        return path / "recipe.toml"
    if path.is_dir():
        raise UserError(
            f"{path} is a folder, not a recipe. `vx init` writes a recipe for a folder of images."
        )
    known = [*bundled, *(near.name for near in path.parent.glob("*.toml"))]
    raise UserError(f"There is no recipe '{name}'. {did_you_mean(path.name, known)}")


def describe(path: Path) -> str:
    """A recipe's first line, if it is a comment."""
    line = path.read_text(encoding="utf-8").partition("\n")[0]
    return line[1:].strip() if line.startswith("#") else ""
