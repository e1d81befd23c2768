"""The registries of components."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any

from vx.components.discovery import Plugin, discover, first_line, normalize, read_summary
from vx.components.outline import read_outline
from vx.errors import Stopped, UserError, did_you_mean

Factory = Callable[..., Any]
LOCAL, BUILT_IN = "local", "vx-framework"


@dataclass(frozen=True)
class Choice:
    """A component's kind and name, and the options to build it with."""

    kind: str
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def as_table(self) -> dict[str, Any]:
        return {"name": self.name, **self.options}

    def walk(self) -> Iterator[Choice]:
        """Itself, and the components that its options name, at any depth."""
        yield self
        for value in self.named():
            if isinstance(value, Choice):
                yield from value.walk()

    def named(self) -> list[Any]:
        """Its options' values, with what each source of weights names in its place."""
        return [
            value.source if isinstance(value, WeightsSource) else value for value in self.options.values()
        ]

    def files(self) -> list[Path]:
        return [value for value in self.named() if isinstance(value, Path)]


@dataclass(frozen=True)
class WeightsSource:
    """An option that names an earlier stage, a run or model file, or a pretrained model."""

    source: str | Path | Choice


def build_option(value: Any, **offered: Any) -> Any:
    return REGISTRIES[value.kind].build(value, **offered) if isinstance(value, Choice) else value


class Registry:
    """The components of one kind, from entry points and from `register`."""

    def __init__(self, kind: str, singular: str) -> None:
        self.kind, self.singular = kind, singular
        self._registered: dict[str, Factory] = {}
        self._discovered: dict[tuple[str, ...], list[Plugin]] = {}

    def register[F: Factory](self, name: str) -> Callable[[F], F]:
        """Decorate a class or function to use it under `name` without packaging it."""

        def decorate(factory: F) -> F:
            self._registered[name] = factory
            return factory

        return decorate

    def default(self, name: str, **options: Any) -> Any:
        """The default of an option that names a component of this kind. It arrives built."""
        return Choice(self.kind, name, options)

    def entries(self) -> list[Plugin]:
        path = tuple(sys.path)
        if path not in self._discovered:
            self._discovered = {path: discover(f"vx.{self.kind}")}
        local = [Plugin(name, LOCAL) for name in self._registered]
        return sorted(self._discovered[path] + local, key=attrgetter("name", "package"))

    def names(self) -> list[str]:
        return sorted({entry.name for entry in self.entries()})

    def summary(self, entry: Plugin) -> str:
        return read_summary(entry) if entry.module else first_line(self._registered[entry.name].__doc__)

    def find(self, name: str) -> Plugin:
        package, _, bare = name.rpartition("/")
        matches = [e for e in self.entries() if e.name == bare and normalize(package) in ("", e.package)]
        if not matches:
            raise UserError(f"There is no {self.singular} '{name}'. {did_you_mean(bare, self.names())}")
        # A new built-in mustn't break somebody's package of the same name.
        matches = [entry for entry in matches if entry.package != BUILT_IN] or matches
        if len(matches) > 1:
            choices = " or ".join(f"'{entry.full_name}'" for entry in matches)
            raise UserError(f"Several packages have a {self.singular} '{name}'. Write {choices}.")
        return matches[0]

    def hides_built_in(self, name: str) -> bool:
        entry = self.find(name)
        return entry.package != BUILT_IN and any(
            (e.package, e.name) == (BUILT_IN, entry.name) for e in self.entries()
        )

    def load(self, name: str) -> Factory:
        """Import this one component."""
        entry = self.find(name)
        if not entry.module:
            return self._registered[entry.name]
        try:
            factory: Factory = attrgetter(entry.attribute)(import_module(entry.module))
        except (Exception, SystemExit) as error:
            if isinstance(error, Stopped | UserError):
                raise
            raise UserError(
                f"The {self.singular} '{name}' can't be imported ({type(error).__name__}: {error}). "
                f"Reinstall or repair the package {entry.package}."
            ) from error
        return factory

    def outline(self, name: str) -> Factory:
        """Enough of a component to check its options. Another package's is imported, in case it's broken."""
        entry = self.find(name)
        if entry.package == BUILT_IN and entry.module not in sys.modules:
            outline: Factory = read_outline(entry)
            return outline
        return self.load(name)

    def build(self, choice: Choice, prepare: Callable[[Any], Any] | None = None, /, **offered: Any) -> Any:
        """Call a component with its checked options, and with whatever it asks for out of `offered`.

        `prepare` makes each option's argument. By default, it builds the components that they name.
        """
        factory = self.load(choice.name)
        parameters = inspect.signature(factory).parameters.values()
        wanted = {
            p.name: offered[p.name] for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name in offered
        }
        prepare = prepare or partial(build_option, **offered)
        options = {key: prepare(value) for key, value in choice.options.items()}
        return factory(**wanted, **options)


datasets = Registry("datasets", "dataset")
models = Registry("models", "model")
losses = Registry("losses", "loss")
strategies = Registry("strategies", "strategy")
optimizers = Registry("optimizers", "optimizer")
augmentations = Registry("augmentations", "augmentation")
loggers = Registry("loggers", "logger")
REGISTRIES = {
    each.kind: each for each in (datasets, models, losses, strategies, optimizers, augmentations, loggers)
}
loss = losses.default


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
