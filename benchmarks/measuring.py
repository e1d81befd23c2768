"""Timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Measurement:
    seconds: float
    gigabytes: float  # Peak resident memory, with what its workers don't share with it.
    output: str


def measure(*arguments, cache=None, folder=None):
    """Run `python ARGUMENTS`. Without a `cache` folder, vx's cache starts cold."""
    with (
        tempfile.TemporaryDirectory() as cold,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        began, peak = time.perf_counter(), 0
        environment = os.environ | {"VX_CACHE": str(cache or cold)}
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, stdout=out, stderr=err, env=environment, cwd=folder)
        while process.returncode is None:
            peak = max(peak, resident(process))
            with suppress(psutil.TimeoutExpired):
                process.returncode = process.wait(0.25)
        seconds = time.perf_counter() - began
        out.seek(0), err.seek(0)
        if process.returncode:
            sys.stderr.write(err.read())
            raise subprocess.CalledProcessError(process.returncode, command)
        return Measurement(seconds, peak / 1e9, out.read())


def resident(process):
    with suppress(psutil.Error):
        workers = sum(each.memory_full_info().uss for each in process.children(recursive=True))
        return process.memory_info().rss + workers
    return 0


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
