import random
from pathlib import Path

import pytest

import vx
from helpers import read_csv, write_photos
from vx.data.entries import Entry
from vx.data.folders import read_in_full
from vx.labelling import ledger as module
from vx.labelling.ledger import Change, Ledger

PATH = Path("labels.csv")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(module, "SETTLING_SECONDS", 0)


def open_ledger(folder, label_column=None):
    return Ledger(PATH, lambda file: read_in_full(folder, file, label_column=label_column), label_column)


def give(ledger, name, *cells):
    return ledger.apply([Change(name, ledger.entries[name], Entry(*cells))])


def labels_in(folder, **options):
    return {sample.name: sample.label for sample in vx.read_folder(folder, labels=PATH, **options).train}


FILES = {
    "title rows": '\ufeffMy set\r\nnote;Label;File\r\n"two\r\nlines";blé;blue_0\r\n\r\nkeep  ;;red_0.png',
    "no header": "blue_0.png,blé\nred_0.png,\n",
    "ticks": "file,blé,other,notes\nblue_0.png,1,0,x\nblue_1.png,0,1,y\nblue_2.png,1,0,z\n",
    "only groups": "file,patient\nblue_0.png,7\nred_0.png,8\n",
    "joined": "file,species\nblue_0.png,blé\nfile,species\nblue_0.png,blé\ngone.png,\n",
}


@pytest.mark.parametrize("kind", FILES)
def test_any_file_reads_back_what_was_decided(folder, kind):
    PATH.write_bytes(FILES[kind].encode())
    ledger, draw = open_ledger(folder), random.Random(kind)
    names = ["blue_0.png", "red_0.png", "green_3.png", "green_4.png"]
    for _ in range(25):
        label = draw.choice(["blé", '=a, "b"; c', "猫", ""])
        give(ledger, draw.choice(names), label, draw.choice(["", "confirmed"]), draw.choice(["", "", "kept"]))
        assert open_ledger(folder).entries == ledger.entries
    if kind == "only groups":
        assert {s.group for s in vx.read_folder(folder, labels=PATH).samples()} == {"7", "8", None}


def test_other_rows_keep_every_byte_and_other_cells_their_text(folder):
    PATH.write_bytes(FILES["title rows"].encode())
    ledger = open_ledger(folder)
    give(ledger, "green_0.png", "=x")
    assert PATH.read_bytes() == f"{FILES['title rows']}\r\n;'=x;green_0.png\r\n".encode()
    give(ledger, "red_0.png", "BLÉ ")
    assert "keep  ;blé;red_0.png" in PATH.read_text(encoding="utf-8")
    give(ledger, "blue_0.png", "new", "confirmed")
    assert '"two\nlines";new;blue_0;confirmed\n\nkeep  ;blé;red_0.png;\n' in PATH.read_text(encoding="utf-8")


def test_a_spreadsheet_that_saves_an_old_copy_loses_nothing_and_keeps_its_own_edits(folder):
    ledger = open_ledger(folder)
    for name in ("blue_0.png", "blue_1.png", "blue_2.png"):
        give(ledger, name, "blue")
    opened = PATH.read_text()
    give(ledger, "red_0.png", "red")
    give(ledger, "blue_2.png", "green")
    PATH.write_text(PATH.read_text() + "green_9.png,\n")  # As `vx suggest` would.
    ledger.follow_file()
    edited = opened.replace("blue_0.png,blue", "blue_0.png,navy").replace("blue_1.png,blue\n", "")
    expected = {"blue_0.png": "navy", "blue_2.png": "green", "red_0.png": "red"}
    for _ in range(2):
        PATH.write_text(edited)
        ledger.follow_file()
        assert labels_in(folder) == expected == {n: e.label for n, e in ledger.entries.items() if e.label}
    assert "2 decisions" in ledger.notices[0]


def test_a_broken_file_is_left_alone_until_it_is_mended(folder):
    ledger = open_ledger(folder)
    give(ledger, "blue_0.png", "blue")
    for text, cause in (("file,label\nnobody.png,x\n", "no image"), ("", "has gone")):
        PATH.write_text(text)
        with pytest.raises(vx.UserError, match=cause):
            give(ledger, "red_0.png", "red")
        assert PATH.read_text() == text
    PATH.write_text("file,label\n")
    give(ledger, "red_0.png", "red")
    assert labels_in(folder) == {"blue_0.png": "blue", "red_0.png": "red"}


def test_a_failed_save_changes_nothing_and_can_be_repeated(folder, monkeypatch):
    ledger = open_ledger(folder)
    with monkeypatch.context() as patch, pytest.raises(vx.UserError, match="Free some space"):
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
        give(ledger, "red_0.png", "red", "confirmed")
    assert ledger.entries["red_0.png"] == Entry()
    give(ledger, "blue_0.png", "blue")
    give(ledger, "green_0.png", "green")
    assert read_csv(PATH) == [
        {"file": "blue_0.png", "label": "blue"},
        {"file": "green_0.png", "label": "green"},
    ]


def test_an_outdated_change_is_refused_and_a_repeated_one_is_harmless(folder):
    ledger, first = open_ledger(folder), Change("blue_0.png", Entry(), Entry("blue"))
    assert ledger.apply([first]) == ledger.apply([first]) == []
    assert ledger.apply([Change("blue_0.png", Entry(), Entry("red"))]) == ["blue_0.png"]
    assert labels_in(folder) == {"blue_0.png": "blue"}


def test_class_folders_are_corrected_renamed_and_merged_without_moving_a_file():
    write_photos("data/train", 5)
    write_photos("data/val", 2, start=50)
    files, ledger = set(Path("data").rglob("*")), open_ledger("data")
    give(ledger, "train/red/0.png", "blue")
    assert len(read_csv(PATH)) == 1
    ledger.apply(ledger.renaming("blue", "BLUE"))
    ledger.apply(ledger.renaming("green", "red"))
    give(ledger, "train/red/1.png", "red", "", "excluded")
    dataset = vx.read_folder("data", labels=PATH)
    assert dataset.label_kind().tally(s.label for s in dataset.train) == {"BLUE": 6, "red": 8}
    assert [s.label for s in dataset.validation].count("red") == 4 and set(Path("data").rglob("*")) == files


def test_a_file_of_groups_gains_a_label_column_without_losing_the_folders_labels():
    folder = write_photos("data", 3)
    PATH.write_text(
        "file,patient\n" + "".join(f"{name}/{n}.png,{n}\n" for name in ("red", "blue") for n in range(3))
    )
    before = labels_in(folder)
    give(open_ledger(folder), "red/0.png", "red", "", "kept")
    assert labels_in(folder) == before and len(before) == 9


def test_an_image_that_has_gone_costs_the_others_nothing(folder):
    ledger = open_ledger(folder)
    ledger.apply([Change(name, Entry(), Entry("blue")) for name in ("gone.png", "blue_0.png")])
    assert labels_in(folder) == {"blue_0.png": "blue"} and "gone.png" in ledger.notices[0]


def test_a_held_out_label_that_a_spreadsheet_clears_is_cleared(folder):
    PATH.write_text("file,label,split\nblue_0.png,blue,train\nblue_1.png,blue,test\n")
    ledger = open_ledger(folder)
    PATH.write_text("file,label,split\nblue_0.png,blue,train\nblue_1.png,,test\n")
    ledger.follow_file()
    assert ledger.counts == {"blue": 1}
