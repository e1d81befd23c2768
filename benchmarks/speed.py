"""vx beside plain PyTorch, lightly and fastai in one run: pip install ".[benchmarks]", and set VX_DATA."""

import click

from races import RACES, race
from throughput import RECIPES, compare, compare_epoch, matrix_rate
from vx.inference.hardware import choose_hardware


@click.command(help=__doc__)
@click.option("--job", "jobs", multiple=True, type=click.Choice(RECIPES), help="Only this throughput job.")
@click.option(
    "--race", "races", multiple=True, type=click.Choice(RACES), help="Only the race with this peer."
)
@click.option("--device", type=click.Choice(["cpu", "cuda", "mps"]), default="cpu")
@click.option("--precision", type=click.Choice(["auto", "float32"]), default="auto", help="vx's, in jobs.")
@click.option("--turns", default=2, help="Of each side in a job.")
@click.option("--seeds", default=3, help="Of each recipe in a race.")
def main(jobs, races, device, precision, turns, seeds):
    if not jobs and not races:
        jobs, races = RECIPES, RACES
    hardware = choose_hardware(device, precision)
    print(f"{hardware.name}: {matrix_rate(device, precision):.0f} GFLOP/s in {hardware.precision}\n")
    if jobs:
        compare(jobs, device, precision, turns)
        if "cnn" in jobs:
            compare_epoch(device)
        print()
    if races:
        race(races, device, seeds)


if __name__ == "__main__":
    main()
