"""One hash of all that a recipe reads, so that `vx compare` never reuses a stale run."""

import inspect
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from vx.components.registry import REGISTRIES
from vx.data.hashes import digest, hash_images
from vx.recipe.checked import Recipe
from vx.runs.card import model_path
from vx.runs.data import load_dataset
from vx.runs.folder import Run

LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def contents_of(recipe: Recipe) -> str:
    """Of its images, labels, groups, files of weights and plugins' code."""
    parts = load_dataset(recipe.dataset).parts()
    images = [
        [split, [(s.name, s.label, s.group, s.unaided) for s in part], hash_images(part)]
        for split, part in parts.items()
    ]
    chosen = [choice for choice in recipe.choices() if choice is not recipe.dataset]
    paths = [stage.start for stage in recipe.stages if isinstance(stage.start, Path)]
    paths += [path for choice in chosen for path in choice.files()]
    files = [model_path(path) if Run(path).finished else path for path in paths]
    code = [
        (REGISTRIES[c.kind].find(c.name).version, _code_of(REGISTRIES[c.kind].load(c.name))) for c in chosen
    ]
    return digest(images, [(file.stat().st_size, file.stat().st_mtime_ns) for file in files], code)


def _code_of(factory: Any) -> list[str]:
    """The source of its module, its package, and the user's other modules that those import."""
    home = inspect.getmodule(factory)
    package = _package_of(home) if home else ""
    sources: set[str] = set()
    for folder in getattr(sys.modules.get(package), "__path__", ()):
        sources |= {path.read_text("latin-1") for path in Path(folder).rglob("*.py")}
    waiting, seen = [factory], set()
    while waiting:
        thing = waiting.pop()
        module = inspect.getmodule(thing)
        if not module or (_package_of(module) != package and _is_library(module)):
            continue
        file = Path(getattr(module, "__file__", None) or "")
        with suppress(OSError, TypeError):  # A notebook's functions have a source, and a prompt's none.
            sources.add(file.read_text("latin-1") if file.is_file() else inspect.getsource(thing))
        if module not in seen:
            seen.add(module)
            waiting += [
                v
                for v in vars(module).values()
                if inspect.ismodule(v) or inspect.isclass(v) or inspect.isfunction(v)
            ]
    return sorted(sources)


def _package_of(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _is_library(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if _package_of(module) == "vx" or (not file and module.__name__ != "__main__"):
        return True
    return bool(file) and any(map(Path(str(file)).is_relative_to, LIBRARIES))
