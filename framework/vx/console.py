"""Terminal output. Progress goes to stderr, results to stdout, and users' text is never markup."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
PLAIN_SECONDS, NOTEBOOK_SECONDS = 5.0, 0.5
PROGRESS_LINE = re.compile(r": (\d+)%, .* left$")  # What is written below where there is no terminal.
NUMBER = re.compile(r"[-+\d.,%]*")

# Under torchrun, only the first process speaks. In a notebook, rich would give each line a box of its own.
stderr = Console(stderr=True, force_jupyter=False, quiet=os.environ.get("RANK", "0") != "0")
_hidden = ContextVar("hidden", default="")


@contextmanager
def quietly(notes: bool = False) -> Iterator[None]:
    """Show no progress from this thread, or else no notes."""
    before = _hidden.set("notes" if notes else "progress")
    try:
        yield
    finally:
        _hidden.reset(before)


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
    if _hidden.get() != "notes":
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
    if _hidden.get() == "progress":
        yield lambda _: None
        return
    if not stderr.is_terminal:
        lines = _PlainProgress(title, total, done)
        try:
            yield lines
        finally:
            lines.close()
        return
    from rich import progress as bars

    share_and_time = [bars.TaskProgressColumn(), bars.TimeRemainingColumn(), bars.TextColumn("left")]
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *(share_and_time if total is not None else [bars.TextColumn("{task.completed:,.0f} done")]),
    )
    with bars.Progress(
        *columns, console=stderr, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as display:
        task = display.add_task(plain(title), total=total)
        display.update(task, completed=done)
        yield lambda amount: display.advance(task, amount)


class _PlainProgress:
    """For a log file: a line now and then, more seldom as the work goes on. A notebook gets one line."""

    def __init__(self, title: str, total: float | None, done: float) -> None:
        self.title, self.total, self.done, self.done_before = title, total, done, done
        self.began, self.due = time.monotonic(), PLAIN_SECONDS
        self.is_in_notebook, self.width = "ipykernel" in sys.modules, 0
        if self.is_in_notebook:
            self.due = NOTEBOOK_SECONDS

    def close(self) -> None:
        if self.width:
            stderr.file.write(f"\r{' ' * self.width}\r")

    def __call__(self, amount: float) -> None:
        self.done += amount
        if (seconds := time.monotonic() - self.began) < self.due:
            return
        text = f"{self.title}: {self.done:,.0f} done"
        if self.total:
            left = seconds * (self.total - self.done) / (self.done - self.done_before)
            text = f"{self.title}: {self.done / self.total:.0%}, {duration(max(0, left))} left"
        if self.is_in_notebook:
            self.due, self.width = seconds + NOTEBOOK_SECONDS, max(self.width, len(text))
            print(f"\r{plain(text):<{self.width}}", end="\r", file=stderr.file, flush=True)
        else:
            self.due = seconds + min(60, max(PLAIN_SECONDS, seconds / 4))
            note(text)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def command_line(*arguments: object) -> str:
    """A vx command, quoted for this platform's shell."""
    words = ["vx", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
