"""Fetching a dataset's archive once."""

import shutil
import tarfile
import textwrap
import time
from pathlib import Path

from vx.console import note
from vx.errors import UserError
from vx.files import data_dir
from vx.locks import Busy, holding

TIMEOUT = 30  # Seconds without a byte.


def download_failed(address: str, folder: Path, cause: object) -> UserError:
    """The error for a download that didn't work, which says how to fetch it by hand."""
    while deeper := getattr(cause, "__cause__", None) or getattr(cause, "__context__", None):
        cause = deeper  # HTTP libraries wrap the plain reason in several layers.
    return UserError(
        f"Couldn't download {address} ({textwrap.shorten(str(cause), 200)}).\n"
        f"Fetch it yourself and unpack it in {folder}, or set VX_DATA to where you unpacked it.\n"
        "To try vx offline: vx run quickstart"
    )


def download(address: str, sha256: str, folder: str) -> Path:
    """The path of `folder` in VX_DATA. If absent, it is unpacked from the tar archive at `address`."""
    target = data_dir() / folder
    try:
        while not target.is_dir():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with holding(target.with_name(f".{folder}.lock")):
                    if not target.is_dir():
                        _fetch(address, sha256, target)
            except Busy:  # Another run is fetching it.
                time.sleep(1)
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        raise download_failed(address, target.parent, error) from error
    return target


def _fetch(address: str, sha256: str, target: Path) -> None:
    import pooch

    note(f"Downloading {address} into {target.parent}")
    pooch.get_logger().setLevel("WARNING")
    scratch = target.with_name(f".{target.name}.download")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        fetch = pooch.HTTPDownloader(timeout=TIMEOUT)
        archive = pooch.retrieve(address, f"sha256:{sha256}", "archive", scratch, downloader=fetch)
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
        (scratch / target.name).rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
