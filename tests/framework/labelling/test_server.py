import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageEnhance, ImageFilter

import vx
from helpers import cli, picture, read_csv, scene, start, write_photos


def truth(names):
    return {name: name.split("_")[0] for name in names}


def test_only_its_own_page_gets_in(app, folder):
    client = app(folder)
    assert client.origin.startswith("http://127.0.0.1:")
    for path, body in (("", None), ("image/0/320", None), ("report", None), ("api/state", {})):
        for wrong in ({"query": ""}, {"query": "token=%C3%A9"}, {"Host": "example.com"}, {"Origin": "null"}):
            assert client.fetch(path, body, **wrong)[0] == 403
    assert client.fetch("api/state", {}, Origin="http://127.0.0.1:1")[0] == 403
    assert client.fetch("api/state", {}, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200
    for path in ("image/60/320", "image/0/7", "static/../server.py", "static/%2e%2e/server.py", "labels.csv"):
        assert client.fetch(path)[0] == 404
    assert Image.open(io.BytesIO(client.fetch("image/0/1280")[1])).size == (40, 32)
    change = {"file": "../x.png", "before": {}, "after": {"label": "a"}}
    for body in ({"changes": [change]}, {"changes": 3}, []):
        assert client.fetch("api/decide", body)[0] == 400
    assert not Path("labels.csv").exists()
    assert [client.fetch("", query=app.once.partition("?")[2])[0] for _ in range(2)] == [200, 403]
    with pytest.raises(vx.UserError, match="Another vx label"):
        app(folder)


def test_it_takes_suggested_rows_first_and_learns_from_each_label(app, folder, trained):
    made = vx.suggest(folder, 6, model=trained)
    client = app(folder)
    assert [item["file"] for item in client.call("state")["queue"][:6]] == made.files
    client.label(truth(made.files))
    state = client.settled()
    assert all(item["guess"] == item["file"].split("_")[0] for item in state["queue"])
    grid = client.call("grid", label="red")["items"]
    assert {item["file"] for item in grid} == {f"red_{n}.png" for n in range(20)} - set(made.files)
    like = client.call("similar", file=grid[0]["file"])["items"]
    assert all(item["file"].startswith("red") for item in like[:5])


def test_accepted_guesses_dont_raise_the_estimate(app):
    """The classes mean nothing, so a model can be right only about its own guesses."""
    folder = write_photos("noise", 120, ["x"], flat=True)
    client = app(folder)
    client.settled()
    client.label({f"x_{n}.png": "ab"[n % 2] for n in range(30)})
    before = client.wait_for("state", lambda state: state["estimates"])["estimates"]
    for label in "abab":
        client.label({item["file"]: label for item in client.call("grid", label=label)["items"]}, "confirmed")
        state = client.settled()
    assert state["labelled"] == 120 and state["estimates"]["first"] == pytest.approx(
        before["first"], abs=0.02
    )
    assert before["judged"] == 30 and before["first"]["value"] < 0.7

    vx.init(folder, labels="labels.csv")
    found = vx.run("recipe.toml", ["model=small_net", "train.image_size=16"]).result
    assert found["images"]["train"] == 120 and found["cross_validation"]["images"] == 30
    assert found["cross_validation"]["accuracy"] < 0.7


def test_review_and_audit_list_each_problem_once(app, trained):
    folder = write_photos("data", 20)
    for number, path in enumerate(sorted(folder.glob("*/*"))):  # Grain, so that they are sharp.
        Image.blend(
            Image.open(path), scene(number + 1, (40, 32)).filter(ImageFilter.EDGE_ENHANCE_MORE), 0.2
        ).save(path)
    shutil.copy("data/red/0.png", "data/red/again.png")
    shutil.copy("data/red/1.png", "data/blue/two-labels.png")
    Image.blend(picture(1, 900), scene(900, (40, 32)).filter(ImageFilter.EDGE_ENHANCE_MORE), 0.2).save(
        "data/red/really-green.png"
    )
    ImageEnhance.Brightness(picture(0, 901)).enhance(0.1).save("data/blue/dark.png")
    picture(0, 902).filter(ImageFilter.GaussianBlur(3)).save("data/blue/blurred.png")
    scene(0).convert("L").point(lambda value: 255 * (value > 128)).save("data/stranger.png")
    Path("data/red/bad.jpg").write_text("<html>")
    client = app(folder)
    problems = client.wait_for("review", lambda answer: answer["is_current"])["problems"]
    listed = [(problem["kind"], *problem["files"]) for problem in problems]
    assert len(listed) <= 9  # So tiny a network may find two more images odd.
    assert [each for each in listed if each[0] != "no_class" or "/" not in each[1]] == [
        ("unreadable", "red/bad.jpg"),
        ("conflicting_labels", "red/1.png", "blue/two-labels.png"),
        ("dark", "blue/dark.png"),
        ("blurred", "blue/blurred.png"),
        ("no_class", "stranger.png"),
        ("wrong_labels", "red/really-green.png"),
        ("exact_duplicates", "red/0.png", "red/again.png"),
    ]
    printed = cli("audit", folder, "--model", trained.folder).out
    assert all(printed.count(file) == 1 for problem in problems for file in problem["files"])

    cells = {"blue/dark.png": "excluded", "red/really-green.png": "kept"}
    items = [item for problem in problems for item in problem["items"] if item["file"] in cells]
    changes = [
        {"file": i["file"], "before": i["entry"], "after": i["entry"] | {"review": cells[i["file"]]}}
        for i in items
    ]
    client.call("decide", changes=changes)
    left = client.wait_for("review", lambda answer: answer["is_current"])["problems"]
    audited = cli("audit", folder, "--labels", "labels.csv", "--model", trained.folder, "--json").out
    assert left and not any(cells.keys() & problem["files"] for problem in left)
    assert json.loads(audited)["dark"] == []


def test_without_weights_labels_are_still_saved_and_survive_a_kill(folder, client_for):
    with start("label", folder, "--no-browser", "--port", 0) as process:
        try:
            client = client_for(process.stdout.readline().strip())
            client.label({"red_0.png": "red"})
            while not (faults := client.call("state")["faults"]):
                pass
            client.label({"blue_0.png": "blue"})
        finally:
            process.kill()
    assert "There will be no guesses" in faults[0]
    assert [row["label"] for row in read_csv("labels.csv")] == ["red", "blue"]
