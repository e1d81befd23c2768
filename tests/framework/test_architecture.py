import ast
import subprocess
import sys

import pytest

import vx
from helpers import REPOSITORY

LAYERS = [
    *("errors", "limits", "arguments", "arrays", "files", "sheets", "console", "cache", "locks", "outputs"),
    *("components", "recipe", "targets", "data", "inference", "training", "pages", "runs", "workspace"),
    *("labelling", "tools", "testing", "cli", "__main__"),
]
ENGINE = REPOSITORY / "framework" / "vx"


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imports(path):
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    for path in set(ENGINE.rglob("*.py")) - {ENGINE / "__init__.py"}:
        own = LAYERS.index(path.relative_to(ENGINE).parts[0].removesuffix(".py"))
        for name in imports(path):
            assert not name.startswith("vx_plugins"), path
            if name.startswith("vx."):
                assert LAYERS.index(name.split(".")[1]) <= own, f"{path} imports {name}"


def test_the_engine_never_compares_with_a_plugins_name():
    names = {
        *vx.models.names(),
        *vx.losses.names(),
        *vx.strategies.names(),
        *vx.optimizers.names(),
        *vx.loggers.names(),
    }
    for path in ENGINE.rglob("*.py"):
        for node in nodes(path):
            if isinstance(node, ast.Compare | ast.MatchValue):
                assert not {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)} & names, path


def test_plugins_use_only_the_public_api():
    for path in [
        *(REPOSITORY / "plugins").rglob("*.py"),
        *(REPOSITORY / "docs" / "vx-simsiam").rglob("*.py"),
    ]:
        assert not [name for name in imports(path) if name.startswith(("vx.", "vx_plugins"))], path
        for node in nodes(path):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "vx":
                assert node.attr in vx.__all__, f"{path} uses vx.{node.attr}"


@pytest.mark.parametrize(
    "command", ["--help", "--version", "list plugins", "list recipes", "list runs", "cache"]
)
def test_quick_commands_import_neither_torch_nor_any_plugin(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vx", *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in modules and not modules & {"torch", "numpy", "vx_plugins"}
