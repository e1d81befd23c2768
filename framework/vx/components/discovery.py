"""Reading installed packages' entry points, without importing any of them."""

import ast
import re
import sys
import warnings
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

import entrypoints

from vx.console import note


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    version: str = ""
    module: str = ""
    attribute: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.package}/{self.name}"


def normalize(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def discover(group: str) -> list[Plugin]:
    found: dict[str, Plugin] = {}
    for folder in dict.fromkeys(sys.path):
        for point in _entry_points(group, folder):
            package, version = (point.distro.name, point.distro.version) if point.distro else ("", "")
            entry = Plugin(
                point.name, normalize(package), version or "", point.module_name, point.object_name or ""
            )
            found.setdefault(entry.full_name, entry)
    return list(found.values())


def _entry_points(group: str, folder: str) -> list[entrypoints.EntryPoint]:
    with warnings.catch_warnings(action="ignore"):
        try:
            return list(entrypoints.get_group_all(group, [folder]))
        except Exception:
            # `entrypoints` gives up on a whole folder at its first malformed file.
            return _each_package_alone(group, Path(folder))


def _each_package_alone(group: str, folder: Path) -> list[entrypoints.EntryPoint]:
    from importlib.metadata import distributions

    points = []
    for package in distributions(path=[str(folder)]):
        try:
            owner = entrypoints.Distribution(package.name, package.version)
            points += [
                entrypoints.EntryPoint(point.name, point.module, point.attr, distro=owner)
                for point in package.entry_points.select(group=group)
            ]
        except Exception:
            if group == "vx.datasets":  # Said once, not for each group.
                note(f"Ignoring {package.metadata.get_all('Name')}: its entry_points.txt is malformed.")
    return points


def read_summary(entry: Plugin) -> str:
    """The first line of a component's docstring, parsed from its source."""
    locations, spec = None, None
    for part in entry.module.split("."):
        spec = PathFinder.find_spec(part, locations)
        if spec is None:
            return ""
        locations = list(spec.submodule_search_locations or [])
    try:
        tree = ast.parse(Path(spec.origin).read_bytes()) if spec and spec.origin else ast.parse("")
    except OSError, SyntaxError, ValueError:
        return ""
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == entry.attribute:
            return first_line(ast.get_docstring(node) or ast.get_docstring(tree))
    return first_line(ast.get_docstring(tree))


def first_line(docstring: str | None) -> str:
    return (docstring or "").strip().partition("\n")[0]
