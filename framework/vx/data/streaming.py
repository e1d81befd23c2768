"""What a worker process does for a dataset that is too large for the cache."""

from pathlib import Path

from vx.data.dataset import Pixels
from vx.data.decode import Decoder
from vx.errors import Unreadable, UserError


def decode_again(decode: Decoder, side: int, source: Path | Pixels, key: str) -> Pixels:
    """The very square that the cache would have held."""
    try:
        return decode(source, [side], key).squares[0]
    except Unreadable as error:
        raise UserError(f"Can't read {source} again: {error}. Put it back as it was, then resume.") from None
