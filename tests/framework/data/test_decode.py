import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from helpers import picture
from vx.data import formats
from vx.data.decode import Decoder
from vx.errors import Unreadable


def read(path, size=8, pixel_range="image"):
    image = Decoder(size, pixel_range)(Path(path))
    return image.squares[0].astype(int), image.aspect


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation, suffix):
    image = picture(0, 0, (64, 32))
    exif = image.getexif()
    exif[0x0112] = orientation
    image.save("a" + suffix, exif=exif.tobytes(), quality=98) if suffix != ".tif" else image.save(
        "a.tif", exif=exif
    )
    image.save("reference.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open("reference.png"))
    pixels, aspect = read("a" + suffix)
    assert aspect == upright.width / upright.height
    assert np.abs(pixels - np.asarray(upright.resize((8, 8)))).mean() < 5


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [("a.png", np.uint16, 1), ("a.tif", np.int32, 1), ("a.tif", np.float32, 1 / 65535)],
)
def test_deep_greys_keep_their_order(name, dtype, scale):
    Image.fromarray((np.tile([0, 1000, 4095, 30000, 65535], (5, 1)) * scale).astype(dtype)).save(name)
    assert read(name, 5)[0][0, :, 0].tolist() == [0, 4, 16, 117, 255]
    assert read(name, 5, (0, 4095 * scale))[0][0, :, 0].tolist() == [0, 62, 255, 255, 255]


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png"), ("P", "a.gif"), ("RGBA", "a.webp")]
)
def test_a_black_mark_on_transparency_stays_visible(mode, name):
    image = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    image.paste((0, 0, 0, 255), (0, 0, 4, 8))
    (image if name == "a.gif" else image.convert(mode)).save(name, lossless=True)
    pixels, _ = read(name)
    assert pixels[:, :4].max() == 0 and pixels[:, 4:].min() == 255


def test_modes_and_animation():
    red = Image.new("RGB", (8, 8), (200, 30, 30))
    red.convert("CMYK").save("cmyk.jpg")
    red.save("moving.gif", save_all=True, append_images=[Image.new("RGB", (8, 8), "blue")])
    red.save("webp.jpg", "WEBP", lossless=True)
    red.save("tail.jpg")
    Path("tail.jpg").write_bytes(Path("tail.jpg").read_bytes() + b"extra")
    for name in ("cmyk.jpg", "moving.gif", "webp.jpg", "tail.jpg"):
        assert np.abs(read(name)[0] - (200, 30, 30)).max() < 4
    Image.new("1", (8, 8), 1).save("bit.png")
    Image.new("L", (8, 8), 90).save("grey.png")
    assert (read("bit.png")[0] == 255).all() and (read("grey.png")[0] == 90).all()


def test_bad_files_say_why(monkeypatch):
    picture(0, 0, (300, 300)).save("whole.jpg")
    picture(0, 0).save("a.heic")
    whole = Path("whole.jpg").read_bytes()
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    monkeypatch.setattr(formats, "FORMATS", ["JPEG", "PNG"])  # As without the heic extra.
    cases = {
        whole[: len(whole) // 2]: "truncated",
        b"": "empty",
        b"<html>": "not an image",
        huge: "the limit",
        bytes(128) + b"DICM": "DICOM",
    }
    for content, why in (cases | {Path("a.heic").read_bytes(): "heic extra"}).items():
        Path("bad.jpg").write_bytes(content)
        with pytest.raises(Unreadable, match=why):
            read("bad.jpg")


def test_other_sizes_dont_change_the_scored_square():
    picture(0, 0, (900, 700)).save("a.jpg")
    assert (
        read("a.jpg", 32)[0] == Decoder(32, with_thumbnail=True)(Path("a.jpg"), (32, 64)).squares[0]
    ).all()


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK"])
def test_rotated_tiffs_of_every_mode(mode):
    image = picture(0, 0, (16, 8)).convert(mode)
    image.save("a.tif", tiffinfo={0x0112: 6})
    image.transpose(Image.Transpose.ROTATE_270).save("upright.tif")
    assert (read("a.tif")[0] == read("upright.tif")[0]).all() and read("a.tif")[1] == 0.5


def test_on_the_range_of_its_type_an_overshooting_float_doesnt_darken_the_rest():
    Image.fromarray(np.tile(np.float32([-0.01, 0.2, 1.01]), (3, 1))).save("a.tif")
    assert read("a.tif", 3, "type")[0][0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize(
    ("shape", "options", "why"),
    [
        ((3, 8, 8), {}, "3 pages"),
        ((8, 8, 5), {"planarconfig": "contig"}, "5 bands"),
        ((5, 8, 8), {"planarconfig": "separate"}, "5 bands"),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_tiff_that_is_no_one_picture_is_named(shape, options, why, dtype):
    tifffile.imwrite("a.tif", np.zeros(shape, dtype), photometric="minisblack", **options)
    with pytest.raises(Unreadable, match=why):
        read("a.tif")


def test_a_heic_file_is_read_and_not_its_thumbnail():
    stripes = np.indices((768, 768))[1] // 16 % 2 * 255
    image = Image.fromarray(stripes.astype(np.uint8)).convert("RGB")
    image.save("a.heic", quality=95, thumbnails=[192])
    image.save("b.heic", quality=95)
    assert (read("a.heic", 96)[0] == read("b.heic", 96)[0]).all()


def test_the_thumbnail_is_the_same_at_every_size():
    picture(0, 0, (1200, 1100)).save("a.jpg")
    assert len({Decoder(size, with_thumbnail=True)(Path("a.jpg")).pixel_hash for size in (16, 224, 600)}) == 1


def test_a_deep_colour_ppm_and_a_tiff_of_three_plain_bands():
    levels = np.asarray(picture(0, 0, (8, 8)))
    Path("a.ppm").write_bytes(b"P6 8 8 65535\n" + (16 * levels.astype(int)).astype(">u2").tobytes())
    tifffile.imwrite("a.tif", levels, photometric="minisblack", planarconfig="contig")
    assert (read("a.ppm", 8, (0, 4080))[0] == levels).all() and (read("a.tif")[0] == levels).all()
