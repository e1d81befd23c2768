"""What a worker process does for a dataset that is too large for the cache."""

from pathlib import Path

from vx.data.dataset import Pixels
from vx.data.decode import decode
from vx.data.hashes import hash_file
from vx.errors import Unreadable, UserError


def decode_again(source: Path | Pixels, key: str, size: int, side: int) -> Pixels:
    """The very square that the cache would have held."""
    try:
        if isinstance(source, Path) and hash_file(source) != key:
            raise Unreadable("it has changed")
        return decode(source, size, [side])[0][0]
    except Unreadable as error:
        raise UserError(f"Can't read {source} again: {error}. Put it back as it was, then resume.") from None
