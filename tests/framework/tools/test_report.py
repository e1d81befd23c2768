import shutil
import sys

import pytest

import vx
from helpers import cli, tiny_recipe, write_photos
from vx import console


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(245, 246, 248)"), ("dark", "rgb(17, 21, 27)")]
)
def test_the_report_shows_the_run(trained, open_page, scheme, background):
    page = open_page(trained.folder / "report.html", color_scheme=scheme)
    assert page.inner_text(".score") == f"{trained.accuracy():.1%}"
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
    assert page.locator("svg.chart").count() == 7 and page.locator("#neighbours img").count() == 30
    assert all(
        page.is_visible(part) for part in ("#confusion", "#per-class", "#map", ".pseudo-labels", "pre")
    )
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)") and fits(page)


@pytest.mark.parametrize("count", [2, 100])
def test_few_and_many_classes_with_awkward_names(open_page, count):
    names = ["<b>x<b><script>alert(1)", *(f"很长的中文类别名称{i}" for i in range(count - 1))]
    run = vx.run(tiny_recipe(write_photos("photos", 4, names), "linear_probe"))
    shutil.rmtree("photos")
    (run.folder / "report.html").unlink()
    assert cli("report", run.folder).code == 0
    page = open_page(run.folder / "report.html", viewport={"width": 400, "height": 800})
    assert set(page.locator("#per-class td.name").all_inner_texts()) == set(names)
    assert page.locator("script").count() == 0 and fits(page)
    wrong = round((1 - run.accuracy()) * count)
    assert page.locator("#mistakes figure:not(.heat) img").count() == min(wrong, 24)


def test_a_notebook_shows_the_report_and_one_line_of_progress(trained, monkeypatch, capsys):
    assert "Confusion matrix" in trained._repr_html_()
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr(console, "NOTEBOOK_SECONDS", 0)
    with console.progress("Working", 4) as advance:
        for _ in range(4):
            advance(1)
    shown = capsys.readouterr().err
    assert "\rWorking: 50%" in shown and "\n" not in shown
