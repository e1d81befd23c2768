"""Filling a template. Everything from the user is escaped, and pictures are embedded."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from rich.cells import cell_len

from vx.console import duration
from vx.data.dataset import Sample
from vx.data.decode import Decoder
from vx.data.workers import in_parallel
from vx.errors import Unreadable
from vx.outputs import Output
from vx.pages import charts

PICTURE_SIDE = 448


def write_page(out: Output, template: str, **values: Any) -> Path:
    environment = Environment(
        loader=PackageLoader("vx.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda value: "\N{EN DASH}" if value is None else f"{value:.1%}"
    environment.filters["duration"] = duration
    environment.filters["cells"] = cell_len  # A Chinese character is as wide as two letters.
    environment.globals["colour"] = charts.colour
    return out.write(environment.get_template(template).render(values))


def jpeg(picture: Image.Image, quality: int = 75) -> bytes:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()


def data_url(picture: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg(picture)).decode()


def thumbnails(samples: Sequence[Sample], side: int = PICTURE_SIDE) -> list[str]:
    """Each picture as a data URL, in its true proportions and at most `side` pixels long."""
    urls = in_parallel(lambda sample: data_url(Decoder(side).picture(sample.source)), samples)
    return ["" if isinstance(url, Unreadable) else url for url in urls]
