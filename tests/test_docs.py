import re
import runpy
from pathlib import Path

import pytest

import vx
from helpers import REPOSITORY, cli, picture

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_reference_tables_match_the_code_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert runpy.run_path(DOCS / "reference.py")["updated"](text) == text, "Run python docs/reference.py"
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_recipe_and_its_settings():
    Path("r.toml").write_text(blocks("recipes.md", "toml")[0])
    assert vx.run("r.toml", ["train.epochs=2"]).accuracy() > 0.1
    for setting in re.findall(r'--set (?:"(.*?)"|(\S+))', blocks("recipes.md", "sh")[0]):
        assert cli("check", "quickstart", "--set", "".join(setting)).code == 0


def test_the_python_and_onnx_examples(photos, trained, capsys):
    Path("photos").symlink_to(photos)
    exec(blocks("commands.md", "python")[0], {})
    assert "(60, 256)" in capsys.readouterr().out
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
