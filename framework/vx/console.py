"""Terminal output. Progress goes to stderr, results to stdout, and users' text is never markup."""

import os
import re
import shlex
import subprocess
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
NUMBER = re.compile(r"[-+\d.,%]*")

# Under torchrun, only the first process speaks.
stderr = Console(stderr=True, quiet=os.environ.get("RANK", "0") != "0")


def plain(text: object) -> str:
    """Spell out the control characters that a terminal would obey."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def wrapped(text: str, console: Console | None = None) -> str:
    """`plain`, and for a terminal broken between words. An indented command stays whole, to be copied."""
    console = console or Console()
    if not console.is_terminal:
        return plain(text)

    def fill(line: str) -> str:
        indent = line[: len(line) - len(line.lstrip())]
        return textwrap.fill(
            line, console.width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(line if line.startswith("  vx ") else fill(line) for line in plain(text).split("\n"))


def note(text: str, style: str = "") -> None:
    """Tell the user something, beside the progress display."""
    stderr.print(Text(wrapped(text, stderr), style), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        numeric = all(NUMBER.fullmatch(row[index]) for row in cells)
        table.add_column(Text(plain(title)), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # A pipe gets one line a row.
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


@contextmanager
def progress(title: str, total: float | None, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left while the block runs; the value advances it."""
    if not stderr.is_terminal:
        yield lambda _: None
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
    )
    with bars.Progress(
        *columns, console=stderr, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as display:
        task = display.add_task(plain(title), total=total)
        display.update(task, completed=done)
        yield lambda amount: display.advance(task, amount)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def command_line(*arguments: object) -> str:
    """A vx command, quoted for this platform's shell."""
    words = ["vx", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
