"""Fetching a dataset's archive once."""

import shutil
import tarfile
import textwrap
from pathlib import Path

from filelock import FileLock

from vx.console import note
from vx.errors import UserError
from vx.files import data_dir


def download_failed(address: str, folder: Path, cause: object) -> UserError:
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
    if target.is_dir():
        return target
    import pooch

    scratch = target.with_name(f".{folder}.download")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{folder}.lock")):
            if target.is_dir():  # Another run fetched it while this one waited.
                return target
            note(f"Downloading {address} into {target.parent}")
            pooch.get_logger().setLevel("WARNING")
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                fetch = pooch.HTTPDownloader(timeout=30)
                archive = pooch.retrieve(address, f"sha256:{sha256}", "archive", scratch, downloader=fetch)
                with tarfile.open(archive) as tar:
                    _unpack(tar, scratch)
                (scratch / folder).rename(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        raise download_failed(address, target.parent, error) from error
    return target


def _unpack(tar: tarfile.TarFile, folder: Path) -> None:
    """Plain files only, and only inside the folder. Python has no filter for this before 3.11.4."""
    for member in tar:
        path = (folder / member.name).resolve()
        if not path.is_relative_to(folder.resolve()) or not (member.isfile() or member.isdir()):
            raise ValueError(f"the archive's {member.name} is a link or leads outside its folder")
        if content := tar.extractfile(member):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
