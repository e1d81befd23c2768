"""`vx label`."""

import os
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from vx.arguments import checked
from vx.console import note
from vx.data.folders import Reading, read_in_full
from vx.data.hashes import digest
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import Stopped, UserError
from vx.files import cache_dir
from vx.inference.devices import device_name
from vx.labelling.ledger import Ledger
from vx.labelling.server import listen, serving
from vx.labelling.session import Session
from vx.locks import Busy, holding
from vx.runs.card import model_path
from vx.workspace.backbone import open_backbone

WATCHING_SECONDS = 1


@checked
def label(
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] = "labels.csv",
    port: int | None = None,
    browser: bool = True,
    model: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    tags: bool | None = None,
    device: str = "auto",
) -> Path:
    """Serve the labelling app for a folder until it is interrupted, and return the labels file.

    It prints its address. `model` is a run whose embeddings make the guesses, in place of DINOv2's.
    """
    opened = open_app(Path(folder), Path(labels), port, model, layout, label_column, groups, tags, device)
    with opened as (session, address, once), suppress(KeyboardInterrupt, Stopped):
        print(address, flush=True)
        note(f"Labels are saved in {labels}. Press Ctrl-C to stop.")
        if browser:  # A browser in a terminal would keep this thread.
            threading.Thread(target=webbrowser.open, args=(once,), daemon=True).start()
        while True:
            time.sleep(WATCHING_SECONDS)
            session.follow_file()
    return Path(labels)


@contextmanager
def open_app(
    folder: Path,
    labels: Path = Path("labels.csv"),
    port: int | None = None,
    model: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    tags: bool | None = None,
    device: str = "auto",
) -> Iterator[tuple[Session, str, str]]:
    """The running app, its address, and one that works once."""
    root, path = folder.expanduser().absolute(), labels.expanduser().absolute()
    if path.is_dir() or not (path.exists() or path.suffix.lower() == ".csv"):
        raise UserError(f"--labels names the CSV file that labels are saved in, and {labels} is none.")
    device_name(device)
    run = model_path(model) if model else None

    def read(file: Path | None) -> Reading:
        return read_in_full(root, file, layout=layout, label_column=label_column, groups=groups, tags=tags)

    with ExitStack() as stack:
        stack.enter_context(_alone_with(path))
        listener, ledger = stack.enter_context(listen(port)), Ledger(path, read, label_column)
        for remark in ledger.reading.dataset.notes:
            note(remark, "yellow")
        if any(ledger.reading.folder_labels) and layout == "auto":
            note("The folders' names count as labels. If they aren't, add --layout flat.", "yellow")
        options = ["--layout", layout, "--device", device, "--groups", _as_typed(groups)]
        tags = not ledger.kind.is_exclusive  # From here on, no label can change how the file is read.
        options.append("--tags" if tags else "--no-tags")
        if label_column:
            options += ["--label-column", label_column]
        session = stack.enter_context(
            closing(Session(root, ledger, lambda: open_backbone(run, device), options))
        )
        yield session, *stack.enter_context(serving(session, listener))


def _as_typed(groups: Groups) -> str:
    return str(groups).lower() if isinstance(groups, bool) else str(groups)


@contextmanager
def _alone_with(labels: Path) -> Iterator[None]:
    lock = cache_dir() / "locks" / digest(labels.resolve())
    with ExitStack() as stack:
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(holding(lock))
        except Busy:
            raise UserError(
                f"Another vx label is using {labels}. Open its address, or stop it first."
            ) from None
        except OSError as error:
            raise UserError(f"Can't write in {lock.parent}: {error.strerror}. Set VX_CACHE.") from error
        yield
