import subprocess
import sys
from pathlib import Path

import pytest

import vx
from helpers import REPOSITORY, cli


def install(site, package, entry_points, source="", version="1.0"):
    info = site / (f"{package}-{version}.dist-info" if version else f"{package}.egg-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(entry_points)
    (site / f"{package}.py").write_text(source)


def test_two_packages_with_one_name(tmp_path, monkeypatch):
    install(tmp_path, "Rival_Pack", "[vx.losses]\nfocal = Rival_Pack:f", "def f():\n '''Mine.'''", version="")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("list", "plugins").out.count("losses/focal") == 2
    assert vx.losses.load("focal").__doc__ == "Mine." != vx.losses.load("vx_framework/focal").__doc__
    recipe = vx.check("quickstart", ["stage.finetune.strategy.loss=focal"])
    assert recipe["stage"][1]["strategy"]["loss"]["name"] == "rival-pack/focal"
    vx.losses.register("focal")(print)
    with pytest.raises(vx.UserError, match="'local/focal' or 'rival-pack/focal'"):
        vx.losses.load("focal")


def test_a_broken_package_harms_only_recipes_that_name_it(tmp_path, monkeypatch):
    install(
        tmp_path, "broken", "[vx.models]\nbad = broken:f", "import nowhere\ndef f():\n '''Still listed.'''"
    )
    install(tmp_path, "garbled", "no section here\n[vx.models\n= =")
    install(tmp_path, "twice", "[console_scripts]\na = b:c\na = b:d")
    monkeypatch.syspath_prepend(tmp_path)
    assert "Still listed." in cli("list", "plugins").out
    assert vx.check("quickstart")["model"]["name"] == "small_net"
    with pytest.raises(vx.UserError, match=r"No module named 'nowhere'.*package broken"):
        vx.check("quickstart", ["model=bad"])


def test_the_example_package_installs_passes_the_contracts_and_trains(tmp_path, monkeypatch):
    example = REPOSITORY / "docs" / "vx-simsiam"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", "site", example], check=True
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    vx.testing.check_strategy("simsiam")
    vx.testing.check_loss("cosine")
    vx.testing.check_model("plain_cnn")
    vx.testing.check_dataset("shapes", count=30)
    run = vx.run(example / "recipe.toml", {"dataset.count": 300, "train.epochs": 6})
    losses = [line["loss"] for line in run.metrics() if line["stage"] == "simsiam" and line["epoch"]]
    assert losses[-1] < 0.8 * losses[0]
    assert run.folder == Path("runs/recipe") and vx.load(run).card.package == "vx-simsiam"


def test_the_contract_checks_catch_state_outside_buffers():
    @vx.strategies.register("forgetful")
    class Forgetful(vx.Strategy):
        """Counts steps in a plain attribute."""

        steps = 0

        def forward(self, batch):
            self.steps += 1
            return (self.model(batch.images) - self.steps).square().mean()

    with pytest.raises(AssertionError, match="Keep state in buffers"):
        vx.testing.check_strategy("forgetful")


def test_a_plugin_that_exits_as_it_is_imported_is_named():
    Path("quitter.py").write_text("import sys\nsys.exit(0)")
    outcome = cli("--plugin", "quitter.py", "list", "plugins")
    assert outcome.code == 2 and "quitter.py exited" in outcome.err
