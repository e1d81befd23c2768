"""The four registries."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from vx.components.discovery import Entry, discover, first_line, normalize, read_summary
from vx.errors import Stopped, UserError, did_you_mean

Factory = Callable[..., Any]
F = TypeVar("F", bound=Factory)
LOCAL = "local"


@dataclass(frozen=True)
class Choice:
    """A component's name and the options to build it with."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def as_table(self) -> dict[str, Any]:
        return {"name": self.name, **self.options}


def loss(name: str, **options: Any) -> Any:
    """The default of a strategy's loss option. The strategy receives the built module."""
    return Choice(name, options)


class Registry:
    """The components of one kind, from entry points and from `register`."""

    def __init__(self, kind: str, singular: str) -> None:
        self.kind, self.singular = kind, singular
        self._registered: dict[str, Factory] = {}
        self._discovered: dict[tuple[str, ...], list[Entry]] = {}

    def register(self, name: str) -> Callable[[F], F]:
        """Decorate a class or function to use it under `name` without packaging it."""

        def decorate(factory: F) -> F:
            self._registered[name] = factory
            return factory

        return decorate

    def entries(self) -> list[Entry]:
        path = tuple(sys.path)
        if path not in self._discovered:
            self._discovered = {path: discover(f"vx.{self.kind}")}
        local = [Entry(name, LOCAL) for name in self._registered]
        return sorted(self._discovered[path] + local, key=attrgetter("name", "package"))

    def names(self) -> list[str]:
        return sorted({entry.name for entry in self.entries()})

    def summary(self, entry: Entry) -> str:
        return read_summary(entry) if entry.module else first_line(self._registered[entry.name].__doc__)

    def find(self, name: str) -> Entry:
        package, _, bare = name.rpartition("/")
        matches = [e for e in self.entries() if e.name == bare and normalize(package) in ("", e.package)]
        if not matches:
            raise UserError(f"There is no {self.singular} '{name}'. {did_you_mean(bare, self.names())}")
        if len(matches) > 1:
            choices = " or ".join(f"'{entry.full_name}'" for entry in matches)
            raise UserError(f"Several packages have a {self.singular} '{name}'. Write {choices}.")
        return matches[0]

    def load(self, name: str) -> Factory:
        """Import this one component."""
        entry = self.find(name)
        if not entry.module:
            return self._registered[entry.name]
        try:
            factory: Factory = attrgetter(entry.attribute)(import_module(entry.module))
        except (Exception, SystemExit) as error:
            if isinstance(error, Stopped):
                raise
            raise UserError(
                f"The {self.singular} '{name}' can't be imported ({type(error).__name__}: {error}). "
                f"Reinstall or repair the package {entry.package}."
            ) from error
        return factory

    def build(self, choice: Choice, **offered: Any) -> Any:
        """Call a component with its checked options, and with whatever it asks for out of `offered`."""
        factory = self.load(choice.name)
        parameters = inspect.signature(factory).parameters.values()
        wanted = {
            p.name: offered[p.name] for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name in offered
        }
        options = {
            key: losses.build(value, **offered) if isinstance(value, Choice) else value
            for key, value in choice.options.items()
        }
        return factory(**wanted, **options)


datasets = Registry("datasets", "dataset")
models = Registry("models", "model")
losses = Registry("losses", "loss")
strategies = Registry("strategies", "strategy")
REGISTRIES = {registry.kind: registry for registry in (datasets, models, losses, strategies)}


def load_plugin_file(path: Path) -> None:
    """Run a Python file that registers components."""
    spec = spec_from_file_location(f"vx_plugin_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise UserError(f"--plugin takes a Python file, and {path} isn't one.")
    sys.modules[spec.name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
    except Stopped:
        raise
    except SystemExit as error:
        raise UserError(f"The plugin {path} exited as it was imported ({error.code!r}).") from error
