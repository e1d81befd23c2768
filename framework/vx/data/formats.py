"""Opening the bytes of an image file: as a Pillow image, or as deep values where Pillow would lose bits."""

import io
import logging
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from vx.errors import Unreadable

MAX_PIXELS = 256_000_000
TOO_LARGE = f"more than {MAX_PIXELS:,} pixels, the limit"
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
}
# Pillow knows more formats, but some of them start other programs.
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000"]
HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
HEIC_HINT = "HEIC needs vx's heic extra: pip install pillow-heif"
DICOM_HINT = "DICOM isn't read: export the images as 16-bit PNG or TIFF"
HINTS = dict.fromkeys(HEIC_SUFFIXES, HEIC_HINT) | dict.fromkeys((".dcm", ".dicom"), DICOM_HINT)
HINTS[".csv"] = "If those hold labels, give one with --labels; several can be joined end to end"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_DEPTH = 24  # The position of the byte that gives the bits a channel.
EXIF_ORIENTATION = 0x0112

if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    SUFFIXES |= HEIC_SUFFIXES
    FORMATS.append("HEIF")
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit refuses the photographs of 200-megapixel phones.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS)
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # vx names damaged files itself.


@dataclass(frozen=True)
class Deep:
    """An image of more than 8 bits a channel."""

    values: NDArray[Any]  # [height, width, 1 or 3]
    opacity: NDArray[Any] | None = None  # [height, width]
    inverted: bool = False  # Its lowest value is white.
    orientation: int = 1

    @classmethod
    def of(cls, array: NDArray[Any], has_alpha: bool | None = None, **others: Any) -> Deep:
        channels = np.atleast_3d(array)
        count = channels.shape[2]
        has_alpha = count in (2, 4) if has_alpha is None else has_alpha
        return cls(
            channels[..., : 3 if count >= 3 else 1], channels[..., -1] if has_alpha else None, **others
        )


def open_bytes(content: bytes) -> Image.Image | Deep:
    """A Pillow image has only its header read so far."""
    if content.startswith(TIFF_STARTS) and (unusual := _unusual_tiff(content)):
        return unusual
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.DecompressionBombError:
        raise Unreadable(TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable(_why_unknown(content)) from None
    check_size(*image.size)
    if image.format == "PNG" and content[PNG_DEPTH] == 16:
        from imagecodecs import png_decode

        return Deep.of(png_decode(content), orientation=orientation_of(image))
    if image.format == "PPM" and image.mode == "I":
        return Deep.of(np.asarray(image).astype(np.uint16))
    if image.format == "PPM" and image.mode == "RGB" and (tile := image.tile[0]).codec_name == "ppm":
        width, height = image.size
        if len(content) - tile.offset >= 6 * width * height:
            return Deep.of(
                np.frombuffer(content, ">u2", 3 * width * height, tile.offset).reshape(height, width, 3)
            )
    return image


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(TOO_LARGE)


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):  # Damaged metadata doesn't spoil good pixels.
        return int(image.getexif().get(EXIF_ORIENTATION, 1))
    return 1


def _unusual_tiff(content: bytes) -> Image.Image | Deep | None:
    """None for a usual file of 8 bits or fewer, whose many kinds of colour Pillow knows best."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        pages = 1 + sum(not (each.aspage().is_reduced or each.aspage().is_mask) for each in tiff.pages[1:])
        if pages > 1:
            raise Unreadable(f"a TIFF file of {pages} pages; save each image in a file of its own")
        has_alpha, colours = any(page.extrasamples[-1:]), tifffile.PHOTOMETRIC(page.photometric).name
        bands = page.samplesperpixel - has_alpha
        if bands not in {"RGB": (3, 4), "SEPARATED": (4,)}.get(colours, (1, 3)) or page.samplesperpixel > 4:
            raise Unreadable(f"a TIFF file of {page.samplesperpixel} bands; save one band, or three as RGB")
        is_shallow = page.dtype in (np.uint8, np.bool_)
        if is_shallow and (colours, bands) != ("MINISBLACK", 3):
            return None
        if colours not in ("MINISWHITE", "MINISBLACK", "RGB"):
            raise Unreadable(f"a deep TIFF file in {colours} colours; save it as grey or RGB")
        check_size(page.imagewidth, page.imagelength)
        array = page.asarray(maxworkers=1)
        if page.axes == "SYX":
            array = np.moveaxis(array, 0, -1)
        if is_shallow:
            return Image.fromarray(array)
        return Deep.of(
            array,
            has_alpha,
            inverted=colours == "MINISWHITE",
            orientation=int(page.tags.valueof("Orientation", 1)),
        )


def _why_unknown(content: bytes) -> str:
    if content[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1") and "HEIF" not in FORMATS:
        return HEIC_HINT
    if content[128:132] == b"DICM":
        return DICOM_HINT
    return "not an image" if content else "an empty file"
