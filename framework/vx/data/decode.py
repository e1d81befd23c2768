"""The one image loader and the one preprocessing, for training, scoring and prediction alike."""

import hashlib
from array import array
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from vx.data.dataset import Pixels
from vx.data.depth import Bounds, PixelRange, bounds_of, to_levels
from vx.data.formats import Deep, check_size, open_bytes, orientation_of
from vx.data.hashes import hash_bytes
from vx.errors import Unreadable, UserError, some

MAX_BYTES = 2_000_000_000
LARGE = 20_000_000  # Pixels, or bytes in a file.
THUMBNAIL = 48
THUMBNAIL_DRAFT = 256  # Near the usual image sizes, so that one reading of a JPEG file serves both.
VERSION = 2  # Part of every cache key. Raise it when a change here changes pixels.
RESIZE_RULE = (
    "Turn the image upright by its EXIF tag, put any transparency on white, convert to RGB, and resize "
    "the whole image to image_size x image_size with Pillow's BICUBIC filter, without cropping. Open "
    "JPEG files with image.draft(None, (2 * image_size, 2 * image_size)) for identical pixels."
)
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_large_images = ThreadPoolExecutor(1)  # One at a time and in one thread, since each thread keeps its memory.

Source = Path | Pixels | Image.Image
Content = bytes | Pixels | Image.Image


@dataclass(frozen=True)
class Decoded:
    squares: list[Pixels]  # The whole image in RGB, [side, side, 3] for each side that was asked for.
    aspect: float  # Its width over its height.
    bounds: Bounds | None  # Of its values, if it is deep.
    thumbnail: Pixels | None = None  # Grey, and the same whatever the size, so that splits are too.
    pixel_hash: int = 0  # The same for the same pixels in any file format.


@dataclass(frozen=True)
class Decoder:
    """`size` is what a network sees. It decides how finely a JPEG file is read."""

    size: int
    pixel_range: PixelRange = "image"
    with_thumbnail: bool = False

    def __call__(self, source: Source, sides: Sequence[int] | None = None, key: str | None = None) -> Decoded:
        """`sides` default to the size. A file must have the content hash `key`, if one is given."""
        sides = [self.size] if sides is None else sides
        try:
            if not isinstance(source, Path):
                return self._decode(source, sides, alone=False)
            length = source.stat().st_size
            if length > MAX_BYTES:
                raise Unreadable(f"more than {MAX_BYTES:,} bytes, the limit")
            if length > LARGE:
                return _large_images.submit(lambda: self._decode(_read(source, key), sides, True)).result()
            return self._decode(_read(source, key), sides, alone=False)
        except Unreadable, MemoryError:
            raise
        except Exception as error:  # The decoders raise a dozen kinds.
            raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error

    def picture(self, source: Source) -> Image.Image:
        """For people to look at: in its true proportions, and at most `size` pixels long."""
        try:
            if isinstance(source, Path) and source.stat().st_size > MAX_BYTES:
                raise Unreadable(f"more than {MAX_BYTES:,} bytes, the limit")
            image = self._open(source.read_bytes() if isinstance(source, Path) else source)
            if isinstance(source, Path) and isinstance(image, JpegImageFile):
                _draft(image, max(image.size) // self.size)
            rgb = self._upright_rgb(image)[0]
        except Exception as error:
            raise Unreadable(str(error)) from error
        return ImageOps.contain(rgb, (self.size, self.size)) if max(rgb.size) > self.size else rgb

    def _decode(self, content: Content, sides: Sequence[int], alone: bool) -> Decoded:
        image = self._open(content)
        drafts = _draft_scales(image, self.size) if isinstance(content, bytes) else (1, 1)
        _draft(image, drafts[0])
        if not alone and isinstance(image, Image.Image) and image.width * image.height > LARGE:
            return _large_images.submit(self._decode, content, sides, True).result()
        rgb, bounds = self._upright_rgb(image)
        squares = [np.asarray(rgb.resize((side, side), Image.Resampling.BICUBIC)) for side in sides]
        aspect = rgb.width / rgb.height
        if not self.with_thumbnail:
            return Decoded(squares, aspect, bounds)
        if drafts[1] != drafts[0]:
            rgb, _ = self._upright_rgb(_draft(self._open(content), drafts[1]))
        thumbnail = np.asarray(rgb.convert("L").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BICUBIC))
        summary = thumbnail.tobytes() + array("I", rgb.histogram()).tobytes() + repr(bounds).encode()
        return Decoded(squares, aspect, bounds, thumbnail, int(hashlib.sha256(summary).hexdigest()[:15], 16))

    def _open(self, content: Content) -> Image.Image | Deep:
        if isinstance(content, np.ndarray):
            return self._open_array(content)
        image = open_bytes(content) if isinstance(content, bytes) else content
        if isinstance(image, Deep):
            return image
        check_size(*image.size)
        if image.mode.startswith(("I", "F")):
            return Deep.of(np.asarray(image), orientation=orientation_of(image))
        return image

    def _open_array(self, values: Pixels) -> Image.Image | Deep:
        if values.ndim > 1 and values.shape[2:] in ((), (3,), (4,)):
            if values.dtype == np.uint8:
                return Image.fromarray(values)
            if isinstance(self.pixel_range, tuple) and values.dtype.kind in "uif":
                return Deep.of(values)
        raise Unreadable(f"an array of {values.dtype} {list(values.shape)}, not of uint8 [height, width, 3]")

    def _upright_rgb(self, image: Image.Image | Deep) -> tuple[Image.Image, Bounds | None]:
        if isinstance(image, Deep):
            bounds = bounds_of(image.values)
            rgb, orientation = _on_white(_flatten(image, bounds, self.pixel_range)), image.orientation
        else:
            image.load()
            rgb, bounds, orientation = _on_white(image), None, orientation_of(image)
        return rgb.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else rgb, bounds


def _read(path: Path, key: str | None) -> bytes:
    content = path.read_bytes()
    if key and hash_bytes(content) != key:
        raise Unreadable("it has changed since vx first looked at it")
    return content


def _draft_scales(image: Image.Image | Deep, size: int) -> tuple[int, ...]:
    """How many times smaller a JPEG file can be read, for the size and for the thumbnail.

    Other formats are read whole: asked for a draft, HEIC would give its own thumbnail.
    """
    if not isinstance(image, JpegImageFile):
        return 1, 1
    spare = (min(image.size) // (2 * side) for side in (size, THUMBNAIL_DRAFT))
    return tuple(next((scale for scale in (8, 4, 2) if times >= scale), 1) for times in spare)


def _draft(image: Image.Image | Deep, scale: int) -> Image.Image | Deep:
    if scale > 1 and isinstance(image, Image.Image):
        image.draft(None, (image.width // scale, image.height // scale))
    return image


def _flatten(deep: Deep, bounds: Bounds, pixel_range: PixelRange) -> Image.Image:
    levels = to_levels(deep.values, bounds, pixel_range)
    if deep.inverted:
        levels = 255 - levels
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    if deep.opacity is not None:
        opaque = float(deep.opacity.max()) or 1.0
        image.putalpha(Image.fromarray(to_levels(deep.opacity, (0, opaque), (0, opaque))))
    return image


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        straight = {"La": "LA"}.get(image.mode, "RGBA")
        rgba = image.convert(straight).convert("RGBA") if image.mode != "RGBA" else image
        white = Image.new("RGB", image.size, "white")
        white.paste(rgba, mask=rgba)
        return white
    return image if image.mode == "RGB" else image.convert("RGB")


def describe_unreadable(reasons: Mapping[str, str]) -> list[str]:
    """One note, or none."""
    if not reasons:
        return []
    return [
        f"Unreadable, and left out ({len(reasons)}): {some(f'{n} ({why})' for n, why in reasons.items())}."
    ]


def check_readable(reasons: Mapping[str, str], total: int) -> None:
    """A few bad files are normal. Many mean a broken copy, and a result without them would mislead."""
    if len(reasons) >= total / 2 or len(reasons) > max(5, total / 10):
        raise UserError(
            f"{len(reasons)} of {total} images are unreadable, too many to go on without: "
            f"{some(f'{name} ({why})' for name, why in reasons.items())}. Copy or download them again, "
            "or remove them. `vx audit` lists them all."
        )
