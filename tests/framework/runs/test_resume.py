import errno
import os
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest

import vx
from helpers import cli, picture, same_weights, start, tiny_recipe, weights_of, write_photos, write_recipe
from vx import locks
from vx.runs import stages
from vx.runs.claim import claim


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def save_every_epoch(monkeypatch):
    monkeypatch.setattr(stages, "SAVING_SHARE", 1e9)


def all_strategies(photos):
    options = {"self_training": {"gate": 0, "threshold": 0.3, "every": 2}}
    # The contract checks resume every strategy. These are one of each kind.
    names = (
        "auto_head",
        "fixmatch",
        "label_propagation",
        "linear_probe",
        "self_training",
        "simclr",
        "supervised",
    )
    chain = [{"strategy": {"name": name, **options.get(name, {})}} for name in names]
    return tiny_recipe(photos, *chain, split={"labels_per_class": 4})


def log_of(run):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in run.metrics()]


def run_until(monkeypatch, recipe, stop, error=Killed):
    """Resume `run`, and fail as the first file for which `stop` is true is about to land."""
    replace = os.replace

    def failing(source, target):
        if stop(Path(target)):
            raise error
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        return vx.run(recipe, out="run", resume=True)


def interrupt(monkeypatch, recipe):
    with pytest.raises(Killed):
        run_until(monkeypatch, recipe, lambda path: path.name == "last.safetensors")


def test_dying_after_every_checkpoint_and_stage_changes_nothing(photos, monkeypatch):
    recipe = all_strategies(photos)
    unbroken, deaths = vx.run(recipe), 0
    while True:
        landed = []

        def after_progress(path, landed=landed):
            landed.append(path.name)
            return bool({"checkpoint.pt", "stage.json", "result.json"} & set(landed[:-1]))

        try:
            resumed = run_until(monkeypatch, recipe, after_progress)
            break
        except Killed:
            deaths += 1
    assert deaths > 10
    assert same_weights(weights_of(resumed), weights_of(unbroken))
    assert log_of(resumed) == log_of(unbroken) and resumed.result["test"] == unbroken.result["test"]
    seconds = [line["seconds"] for line in resumed.metrics()]
    assert seconds == sorted(seconds) and (resumed.folder / "report.html").exists()


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_signals(photos, number, code):
    recipe = write_recipe("r.toml", tiny_recipe(photos))
    with start("run", recipe, "--set", "train.epochs=20") as process:
        while not Path("runs/r/stages/supervised/checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(number)
        err = process.communicate()[1]
    assert process.returncode == code and "Traceback" not in err
    command = "vx run runs/r --resume" if code == -9 else err.splitlines()[-1]
    assert "Resuming after epoch" in cli(*shlex.split(command)[1:]).err
    assert same_weights(weights_of("runs/r"), weights_of(vx.run(recipe, {"train.epochs": 20})))


def test_a_changed_recipe_or_dataset_is_refused_with_the_difference(monkeypatch):
    recipe = tiny_recipe(write_photos("data"))
    interrupt(monkeypatch, recipe)
    with pytest.raises(vx.UserError, match=r"stage\.supervised\.epochs was 3 and is now 4"):
        vx.run(recipe, {"train.epochs": 4}, out="run", resume=True)
    picture(0, 77).save("data/red/new.png")
    picture(0, 78).save("data/red/0.png")
    with pytest.raises(vx.UserError, match=r"1 added \(red/new.png\); 1 changed \(red/0.png\)"):
        vx.run(recipe, out="run", resume=True)


def test_a_run_resumes_on_a_machine_that_never_saw_its_dataset_grow(monkeypatch):
    recipe = tiny_recipe(write_photos("data"))
    vx.run(recipe)
    write_photos("data", start=12)
    unbroken = vx.run(recipe)
    interrupt(monkeypatch, recipe)
    shutil.rmtree(".cache")
    assert same_weights(weights_of(vx.run(recipe, out="run", resume=True)), weights_of(unbroken))


@pytest.mark.parametrize("damage", [lambda b: b[:1000], lambda b: b[:-9000] + bytes(100) + b[-8900:]])
def test_a_damaged_checkpoint_restarts_its_stage(photos, monkeypatch, capsys, damage):
    interrupt(monkeypatch, tiny_recipe(photos))
    checkpoint = Path("run/stages/supervised/checkpoint.pt")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    resumed = vx.run(tiny_recipe(photos), out="run", resume=True)
    assert "is damaged" in capsys.readouterr().err
    assert same_weights(weights_of(resumed), weights_of(vx.run(tiny_recipe(photos))))


def test_a_full_disk_keeps_the_last_good_files(photos, monkeypatch):
    recipe, checkpoint = tiny_recipe(photos), Path("run/stages/supervised/checkpoint.pt")
    full = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(vx.UserError, match="No space left on device"):
        run_until(monkeypatch, recipe, lambda path: path == checkpoint and checkpoint.exists(), full)
    assert checkpoint.exists() and not list(Path("run").rglob("*.partial"))
    assert same_weights(weights_of(vx.run(recipe, out="run", resume=True)), weights_of(vx.run(recipe)))


def test_nothing_is_overwritten(photos):
    recipe = tiny_recipe(photos)
    run = vx.run(recipe, out="run")
    written = (run.folder / "model.safetensors").stat().st_mtime_ns
    with pytest.raises(vx.UserError, match="already holds a run"):
        vx.run(recipe, out="run")
    with claim(run, resume=True), pytest.raises(vx.UserError, match="Another run is using"):
        vx.run(recipe, out="run", resume=True)
    assert vx.run(recipe, out="run", resume=True).accuracy() == run.accuracy()
    assert (run.folder / "model.safetensors").stat().st_mtime_ns == written
    Path("mine").mkdir()
    write_recipe("mine/recipe.toml", recipe)
    with pytest.raises(vx.UserError, match="isn't empty"):
        vx.run("mine/recipe.toml", out="mine", resume=True)


def test_resuming_a_finished_run_notices_new_images():
    recipe = tiny_recipe(write_photos("data"), "linear_probe")
    vx.run(recipe, out="run")
    picture(0, 77).save("data/red/new.png")
    with pytest.raises(vx.UserError, match="1 added"):
        vx.run(recipe, out="run", resume=True)


@pytest.mark.parametrize(
    ("send", "number", "code"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_stopping_a_streaming_run_ends_its_workers(photos, send, number, code, monkeypatch):
    monkeypatch.setenv("VX_CACHE_GB", "0")
    recipe = write_recipe("r.toml", tiny_recipe(photos))
    with start("run", recipe, "--set", "train.epochs=200", start_new_session=True) as process:
        while not Path("runs/r/stages/supervised/checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.005)
        send(process.pid, number)
        err = process.communicate(timeout=60)[1]  # The workers hold the pipe too.
    assert process.returncode == code and "Traceback" not in err and "VX_CACHE_GB" in err


def test_a_metrics_file_that_another_program_has_open_stops_no_training(photos, monkeypatch):
    recipe, in_use = tiny_recipe(photos), PermissionError(errno.EACCES, "Access is denied")
    with pytest.raises(vx.UserError, match="has it open"):
        run_until(monkeypatch, recipe, lambda path: path.name == "metrics.jsonl" and path.exists(), in_use)
    assert Path("run/stages/supervised/stage.json").exists()
    assert len(vx.run(recipe, out="run", resume=True).metrics()) == 3


@pytest.mark.parametrize(
    "content", ["[1, 2]", '{"stage": "a"', '{"stage": "a", "epoch": 1, "loss": "x"}', ""]
)
def test_a_damaged_metrics_file_is_named(trained, content):
    shutil.copytree(trained.folder, "copy")
    Path("copy/metrics.jsonl").write_text(content)
    outcome = cli("report", "copy")
    assert outcome.code == 2 and "metrics.jsonl is damaged" in outcome.err


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(photos, monkeypatch, error):
    def refuse(*_):
        raise OSError(error, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.05)
    recipe = tiny_recipe(photos, "linear_probe")
    run = vx.run(recipe, out="run")
    with claim(run, resume=True), pytest.raises(vx.UserError, match="Another run is using"):
        vx.run(recipe, out="run", resume=True)
    Path("run/.lock").write_text("a-node-that-died\n1234")
    assert vx.run(recipe, out="run", resume=True).finished
