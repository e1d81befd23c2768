"""The one image loader and the one preprocessing, for training, scoring and prediction alike."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from vx.data.dataset import Pixels
from vx.errors import Unreadable, UserError, some

MAX_PIXELS = 256_000_000
LARGE = 20_000_000
VERSION = 1  # Part of every cache key. Raise it when a change here changes pixels.
RESIZE_RULE = (
    "Turn the image upright by its EXIF tag, put any transparency on white, convert to RGB, and resize "
    "the whole image to image_size x image_size with Pillow's BICUBIC filter, without cropping. Open "
    "JPEG files with image.draft(None, (2 * image_size, 2 * image_size)) for identical pixels."
)
HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
}
# Pillow knows more formats, but some of them start other programs.
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000"]
HEIC_HINT = "HEIC needs vx's heic extra: pip install pillow-heif"
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
EXIF_ORIENTATION, TIFF_PHOTOMETRIC = 0x0112, 0x0106

if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    SUFFIXES |= HEIC_SUFFIXES
    FORMATS.append("HEIF")
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit refuses the photographs of 200-megapixel phones.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS)

_large_images = ThreadPoolExecutor(1)  # One at a time and in one thread, since each thread keeps its memory.

Source = Path | Pixels | Image.Image


def decode(source: Source, size: int, sides: Iterable[int] = ()) -> tuple[list[Pixels], float]:
    """The whole image as RGB squares [side, side, 3], and its width over its height.

    `size` is what a network sees, and the only side by default. It decides how finely a JPEG file is read.
    """
    too_large = f"more than {MAX_PIXELS:,} pixels, the limit"

    def squares(image: Image.Image) -> tuple[list[Pixels], float]:
        rgb = _upright(image, _to_rgb(image))
        resized = [rgb.resize((n, n), Image.Resampling.BICUBIC) for n in sides or [size]]
        aspect = rgb.width / rgb.height
        if image is not source:
            image.close()
        return [np.asarray(square) for square in resized], aspect

    try:
        with _open(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Unreadable(too_large)
            if isinstance(source, Path):
                image.draft(None, (2 * size, 2 * size))
            if image.width * image.height > LARGE:
                return _large_images.submit(squares, image).result()
            return squares(image)
    except Image.DecompressionBombError:
        raise Unreadable(too_large) from None
    except UnidentifiedImageError:
        raise Unreadable(_why_unknown(source)) from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen kinds.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


@contextmanager
def _open(source: Source) -> Iterator[Image.Image]:
    if isinstance(source, Path):
        with source.open("rb") as file:  # Given a path, Pillow scrambles some rotated TIFF files.
            yield Image.open(file, formats=FORMATS)
    elif isinstance(source, Image.Image):
        yield source
    elif source.dtype == np.uint8 and source.ndim > 1 and source.shape[2:] in ((), (3,), (4,)):
        yield Image.fromarray(source)
    else:
        raise Unreadable(f"an array of {source.dtype} {list(source.shape)}, not of uint8 [height, width, 3]")


def _why_unknown(source: Source) -> str:
    with Path(str(source)).open("rb") as file:
        start = file.read(12)
    if start[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1") and "HEIF" not in FORMATS:
        return HEIC_HINT
    return "not an image" if start else "an empty file"


def _to_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        return _deep_grey_to_rgb(image)
    if image.has_transparency_data:
        straight = {"La": "LA"}.get(image.mode, "RGBA")
        rgba = image.convert(straight).convert("RGBA") if image.mode != "RGBA" else image
        white = Image.new("RGB", image.size, "white")
        white.paste(rgba, mask=rgba)
        return white
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey_to_rgb(image: Image.Image) -> Image.Image:
    """Pillow's `convert` would clip everything above 255 to white."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = min(float(values.min()), 0), float(values.max())
    # Floats and 32-bit TIFF files don't say where white is. Take the usual range that nearly fits.
    ranges = {"F": (1, 255, 65535), "I": (255, 65535) if image.format == "TIFF" else (65535,)}
    white = next((limit for limit in ranges.get(image.mode, (65535,)) if high <= 2 * limit), high)
    low = low if low < -white / 2 or image.mode != "F" else 0
    grey = ((values - low) * (255 / (white - low))).round().clip(0, 255).astype(np.uint8)
    if getattr(image, "tag_v2", {}).get(TIFF_PHOTOMETRIC) == 0:  # White is zero.
        grey = 255 - grey
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey).convert("RGB")


def _upright(original: Image.Image, rgb: Image.Image) -> Image.Image:
    turn = None
    with suppress(Exception):  # Damaged metadata doesn't spoil good pixels.
        turn = UPRIGHT.get(original.getexif().get(EXIF_ORIENTATION, 1))
    return rgb if turn is None else rgb.transpose(turn)


def describe_unreadable(reasons: Mapping[str, str]) -> str:
    return f"Unreadable, and left out ({len(reasons)}): {some(f'{n} ({why})' for n, why in reasons.items())}."


def check_readable(reasons: Mapping[str, str], total: int) -> None:
    """A few bad files are normal. Many mean a broken copy, and a result without them would mislead."""
    if len(reasons) >= total / 2 or len(reasons) > max(5, total / 10):
        raise UserError(
            f"{len(reasons)} of {total} images are unreadable, too many to go on without: "
            f"{some(f'{name} ({why})' for name, why in reasons.items())}. Copy or download them again, "
            "or remove them. `vx audit` lists them all."
        )
