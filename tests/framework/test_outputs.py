import shutil
from pathlib import Path

import pytest

import vx
from helpers import cli, tiny_recipe, write_photos, write_recipe

COMMANDS = {
    "p.csv": "predict RUN PHOTOS --out p.csv",
    "p.json": "predict RUN PHOTOS --out p.json",
    "f.csv": "embed RUN PHOTOS --out f.csv",
    "f.npz": "embed RUN PHOTOS --out f.npz",
    "b.pth": "export RUN --out b.pth",
    "preview.png": "preview r.toml",
    "audit.html": "audit PHOTOS --quick",
    "out/compare.json": "compare r.toml --seeds 1 --out out",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_unedited_output(name, trained, photos):
    write_recipe("r.toml", tiny_recipe(photos, "linear_probe"))
    command = [{"RUN": trained.folder, "PHOTOS": photos}.get(word, word) for word in COMMANDS[name].split()]
    assert [cli(*command).code, cli("cache", "clear").code, cli(*command).code] == [0, 0, 0]
    for content in (Path(name).read_bytes() + b" ", "file,label\na.png,café,\n".encode("cp1252")):
        Path(name).write_bytes(content)
        outcome = cli(*command)
        assert outcome.code == 2 and name in outcome.err and Path(name).read_bytes() == content


def test_one_commands_output_is_safe_from_another(trained, photos):
    shutil.copytree(trained.folder, "run")
    assert cli("predict", "run", photos, "--out", "p.csv").code == 0
    Path("link.csv").symlink_to("run/predictions.csv")
    assert cli("embed", "run", photos, "--out", "p.csv").code == 2
    assert all(
        cli("predict", "run", photos, "--out", out).code == 2 for out in ("run/result.json", "link.csv")
    )
    report = vx.report("run")
    report.write_text("my notes")
    assert cli("report", "run").code == 2 and report.read_text() == "my notes"


def test_a_file_that_appears_during_the_work_is_kept(trained, photos, monkeypatch):
    stream = vx.Classifier.stream

    def interrupted(*arguments, **options):
        yield from stream(*arguments, **options)
        Path("p.csv").write_text("mine")

    monkeypatch.setattr(vx.Classifier, "stream", interrupted)
    assert cli("predict", trained.folder, photos, "--out", "p.csv").code == 2
    assert Path("p.csv").read_text() == "mine"


def test_a_preview_never_joins_the_dataset(monkeypatch):
    monkeypatch.chdir(write_photos("photos", 4))
    write_recipe("r.toml", tiny_recipe("."))
    shutil.copy("red/0.png", "red/my-preview.png")
    assert [
        cli("preview", "r.toml", "--out", out).code for out in ("preview.png", "red/0.png", "sheet.png")
    ] == [0, 2, 2]
    assert len(vx.read_folder(Path.cwd()).samples()) == 13
