"""Starting one process for each device on this machine.

torchrun works too, but doesn't serve as `--devices`: it imports torch once more, ends with code 1 whatever
its workers returned, and buries a user's one-line error under every process's output and its own traceback.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import click

GRACE_SECONDS = 0.5


def hand_over(arguments: list[str], devices: int) -> None:
    """If several devices are asked for, let workers run the command, and exit as they do."""
    if devices > 1 and "RANK" not in os.environ:
        click.get_current_context().exit(launch(arguments, devices))


def launch(arguments: list[str], devices: int) -> int:
    """Run `vx ARGUMENTS` once a device, as torchrun would. The first to fail ends them all."""
    from vx.data.workers import usable_cores

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {
        "TORCH_CPP_LOG_LEVEL": "ERROR",
        "USE_LIBUV": "0",  # torch's builds for Windows lack it.
        "OMP_NUM_THREADS": str(max(1, usable_cores() // devices)),
    } | dict(os.environ)
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(devices)}
    shared["LOCAL_WORLD_SIZE"] = str(devices)
    with ExitStack() as stack:
        # When one process fails, the rest complain of a lost connection. Only the cause is shown.
        logs = [
            stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) if rank else None
            for rank in range(devices)
        ]
        workers = []
        for rank, log in enumerate(logs):
            environment = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            worker = subprocess.Popen([sys.executable, "-m", "vx", *arguments], env=environment, stderr=log)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        while True:
            codes = [worker.poll() for worker in workers]
            if all(code == 0 for code in codes):
                return 0
            if any(codes):
                time.sleep(GRACE_SECONDS)  # The cause may be a user's mistake in a process still exiting.
                if workers[0].poll() == 2:
                    return 2
                rank, code = next((rank, code) for rank, code in enumerate(codes) if code)
                if log := logs[rank]:
                    log.seek(0)
                    sys.stderr.write(f"Process {rank} failed:\n{log.read()}")
                return 2 if code == 2 else 1
            time.sleep(0.05)
