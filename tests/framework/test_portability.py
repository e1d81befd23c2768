"""What Windows and macOS do differently, acted out on any system."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import vx
from helpers import same_weights, tiny_recipe, weights_of, write_recipe

UNGUARDED = """
import vx
print("the script began")
vx.run("r.toml", out="run")
"""
SPAWNING = """
import multiprocessing
import vx

def train(out):
    return vx.run("r.toml", out=out)

if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor
    multiprocessing.set_start_method("spawn")
    with ProcessPoolExecutor(1) as pool:
        print(pool.submit(train, "run").result().accuracy())
"""
MANY_SHARDS = """
import resource
import numpy as np
from vx.data.store import Store

resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
keys = [f"{number:032}" for number in range(60)]
store = Store("pixels", "test", np.dtype([("value", int)]))
store.add(((key, (int(key),)) for key in keys), per_shard=1)
print(store.read(keys, "value").sum())
"""


def script(text, **environment):
    Path("script.py").write_text(text)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=200)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def test_workers_dont_run_a_script_without_a_main_guard_again(photos):
    write_recipe("r.toml", tiny_recipe(photos))
    assert script(UNGUARDED, VX_CACHE_GB="0") == "the script began\n"


def test_a_streaming_run_in_a_spawned_process(photos):
    usual = vx.run(write_recipe("r.toml", tiny_recipe(photos, device="cpu")))
    assert float(script(SPAWNING, VX_CACHE_GB="0")) == usual.accuracy()
    assert same_weights(weights_of("run"), weights_of(usual))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_a_low_limit_on_open_files():
    assert int(script(MANY_SHARDS)) == sum(range(60))


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
def test_no_open_or_mapped_file_is_renamed_or_replaced_and_glibc_isnt_needed(photos, monkeypatch):
    replace, renamed = os.replace, []

    def as_on_windows(source, target):
        held = Path("/proc/self/maps").read_text().split()
        held += [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        assert not {os.path.realpath(source), os.path.realpath(target)} & set(held)
        renamed.append(Path(target).name)
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr("vx.inference.hardware.ctypes", None)
    run = vx.run(tiny_recipe(photos, "simclr", "linear_probe"), out="run")
    loaded = vx.load(run)
    (run.folder / "result.json").unlink()
    vx.run(run.folder, out=run.folder, resume=True)
    assert renamed.count("model.safetensors") == 2 and len(loaded.predict(photos)) == 60
