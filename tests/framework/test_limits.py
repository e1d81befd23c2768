import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's")

# Allows 600 MB on top of the imports, and 30 s of processor time.
CAPPED = """
import re, resource, sys
from pathlib import Path
import vx
from vx.data.decode import Decoder
from vx.errors import Unreadable
from vx.data.workers import in_parallel
from vx.runs.model_file import read_model

used = int(re.search(r"VmData:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 600_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
names = ["large.jpg", "large.png"] * 2 + ["bomb.png"]
for result in in_parallel(lambda name: Decoder(224, with_thumbnail=True)(Path(name)).aspect, names):
    print(result)
for read, name in ((vx.check, "dots.toml"), (vx.check, "deep.toml"), (read_model, "header.safetensors")):
    try:
        read(Path(name))
    except vx.UserError as error:
        print(error)
"""


def test_large_inputs_are_read_and_excessive_ones_refused_under_a_cap():
    large = Image.new("RGB", (10_000, 5_000), "red")
    large.save("large.jpg")
    large.save("large.png", compress_level=1)
    Image.new("1", (17_000, 17_000)).save("bomb.png", compress_level=1)
    Path("dots.toml").write_text("".join(f"k{i}{'.1' * 20_000} = 1\n" for i in range(20)))
    Path("deep.toml").write_text("a = " + "{a=" * 200_000)
    Path("header.safetensors").write_bytes((2**40).to_bytes(8, "little") + b"{")
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert lines[:4] == ["2.0"] * 4 and len(lines) == 8, done.stderr
    assert all("the limit" in line for line in lines[4:])
