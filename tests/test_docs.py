import re
import runpy
import shlex
from pathlib import Path

import pytest
import timm

import vx
from helpers import REPOSITORY, cli, picture, read_csv, tiny_recipe, write_photos, write_recipe
from vx.recipe import bundled, load
from vx.workspace import planning

DOCS = REPOSITORY / "docs"
SHORT = ("--set", "train.epochs=1", "--set", "train.min_steps=1")
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_reference_tables_match_the_code_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert runpy.run_path(DOCS / "reference.py")["updated"](text) == text, "Run python docs/reference.py"
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_recipe():
    Path("r.toml").write_text(blocks("recipes.md", "toml")[0])
    assert vx.run("r.toml", ["train.epochs=2", "train.min_steps=1", "split.test=0.7"]).accuracy() > 0.1


def run_commands(page, after_each=lambda: None):
    """Run each `vx` line of a page's shell blocks, with short training. Returns how many there were."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("vx ")]
    for line in lines:
        words = shlex.split(line, comments=True)[1:]
        trains = {"run", "compare"} & set(words)
        if "quickstart" in words:
            words += ["--set", "split.test=0.8"]  # Fewer images to train on.
        outcome = cli(*words, *(SHORT if trains else []))
        assert outcome.code == 0, f"{line}\n{outcome.err}"
        after_each()
    return len(lines)


@pytest.fixture
def tiny_default(monkeypatch):
    """A tiny network stands in for the pretrained one."""
    architecture = "test_resnet.r160_in1k"
    default = load.bundled_recipes()["default"].read_text()
    Path("tiny.toml").write_text(re.sub('vit_small[^"]+', architecture, default).replace("280", "32"))
    for module in (load, bundled):
        monkeypatch.setattr(module, "bundled_recipes", lambda: {"default": Path("tiny.toml")})
    weights = timm.create_model(architecture, num_classes=0).state_dict()
    monkeypatch.setattr(vx, "hub_weights", lambda *_: weights)


@pytest.mark.parametrize("page", ["../README.md", "guides/photographs.md", "photos.md", "models.md"])
def test_the_commands_for_a_folder_of_photos(page, tiny_default, monkeypatch):
    """The test plays the person who labels."""
    monkeypatch.setattr(vx, "label", lambda folder, **_: vx.suggest(folder, 12))
    write_photos("photos", 25, flat=True)
    write_photos("new-photos", 2, start=100, flat=True)

    def label():
        if Path("labels.csv").exists():
            rows = [f"{row['file']},{row['file'].split('_')[0]}\n" for row in read_csv("labels.csv")]
            Path("labels.csv").write_text("file,label\n" + "".join(rows))

    if page == "models.md":
        monkeypatch.setattr(planning, "_seconds_an_image", lambda *_: 1.0)
        vx.suggest("photos", 9)
        label()
    assert run_commands(page, label) >= 2
    assert [vx.check(path) for path in Path().glob("*.toml") if path.stem != "tiny"]


def write_labelled(folder, prefix, count, start=0):
    """A flat folder with its labels file. Each group has two images."""
    Path(folder).mkdir()
    rows = ["file,label,group"]
    for number in range(count):
        name, kind = f"{prefix}{number:04}.jpg", number // 2 % 3
        picture(kind, start + number).save(Path(folder, name))
        rows.append(f"{name},{('Free', 'Crack', 'Fray')[kind]},{start + number // 2}")
    Path(f"{folder}.csv").write_text("\n".join(rows))


@pytest.mark.parametrize(("page", "folder"), [("defects", "parts"), ("patients", "scans")])
def test_the_guides_for_labelled_images(page, folder, tiny_default):
    write_labelled(folder, "train", 48)
    write_labelled(f"new-{folder}", "test", 12, start=100)
    assert run_commands(f"guides/{page}.md") == 4
    assert vx.evaluate("runs/recipe", f"new-{folder}", labels=f"new-{folder}.csv")["accuracy"] > 0.9


def test_the_guide_to_a_small_model(tiny_default, monkeypatch):
    pytest.importorskip("onnxruntime")
    student = {"architecture": "test_resnet.r160_in1k", "image_size": 16}
    monkeypatch.setattr(planning, "_candidates", lambda: {"student": student})
    write_photos("food", 20)
    picture(0, 100).save("0001.jpg")
    assert run_commands("guides/small-model.md") == 4 and vx.load("model.onnx").classes[0] == "blue"


def test_the_notebook(tiny_default, capsys):
    write_labelled("leaves", "train", 30)
    Path("leaves.csv").write_text(re.sub(r"(2\d\.jpg),\w+", r"\1,", Path("leaves.csv").read_text()))
    names = {}
    exec("".join(blocks("guides/notebook.md", "python")), names)
    assert len(names["known"]) == 20 and names["scores"].mean() > 0.8
    assert "train002" in capsys.readouterr().out


def test_the_guide_to_a_new_method():
    Path("uda.py").write_text(blocks("guides/new-method.md", "python")[0])
    Path("digits.toml").write_text(blocks("guides/new-method.md", "toml")[0])
    runpy.run_path("uda.py", run_name="__main__")
    (command,) = blocks("guides/new-method.md", "sh")
    outcome = cli(*shlex.split(command)[1:], *SHORT, "--set", "split.find_groups=false", "--seeds", 1)
    assert "strategy=uda" in outcome.out and "pseudo-labels" not in outcome.err


@pytest.mark.parametrize("page", ["recipes.md", "commands.md"])
def test_the_commands_for_recipes(page, photos):
    for name in ("a", "b", "recipe"):
        write_recipe(f"{name}.toml", tiny_recipe(photos, split={"labels_per_class": 4}))
    assert run_commands(page) >= 3


def test_the_python_examples(photos, tiny_default, capsys):
    Path("photos").symlink_to(photos)
    exec(blocks("python.md", "python")[0], {})
    assert "(60, 256)" in capsys.readouterr().out
    exec(blocks("python.md", "python")[1], {})
    assert "['blue' 'blue']" in capsys.readouterr().out and vx.load("model.safetensors").has_head


def test_the_onnx_example(trained, capsys):
    pytest.importorskip("onnxruntime")
    picture(2, 300).save("photo.jpg")
    vx.export(trained)
    exec(blocks("formats.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("red")


def test_the_plugin_example():
    Path("mixup.py").write_text(blocks("plugins.md", "python")[0])
    runpy.run_path("mixup.py", run_name="__main__")
    assert (
        '"mixup"'
        in cli("--plugin", "mixup.py", "check", "quickstart", "--set", "stage.finetune.strategy=mixup").out
    )
