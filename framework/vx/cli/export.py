"""`vx export`."""

from pathlib import Path

import click

import vx
from vx.cli.options import PATH, device_option, run_argument
from vx.console import plain


@click.command()
@run_argument
@click.option("--out", type=PATH, default="model.onnx", show_default=True, help=".onnx, .safetensors or .pth")
@click.option("--int8", is_flag=True, help="Make the ONNX file smaller and faster, if that loses little.")
@device_option
def export(run: Path, out: Path, int8: bool, device: str) -> None:
    """Write RUN's model as ONNX, or its backbone's weights."""
    click.echo(plain(vx.export(run, out, int8=int8, device=device)))
