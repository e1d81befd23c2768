import csv
import random
from pathlib import Path

import pytest

import vx
from helpers import tree

CLEAN = "file,label\n007.png,NA\nsub/b.png,é\nc.png,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'My labels, January\n,\n"File Name","LABEL"\n\n007,NA\n,\n"sub\\b.png","é"\n',
        "note,Class,Image\nx,NA,./007.png\n,e\u0301,B.PNG\nagain,NA,007.png",
        "file,label\nC:\\Users\\me\\root\\007.png,NA\nroot/sub/b.png,é\n",
        "image_id,breed\n007,NA\nb,é",
        "Meine Liste;\nArt;Datei\nNA;007.png\né;sub/b.png",
        ",画像,種類\n0,007.png,NA\n1,sub/b.png,é",
        "id,image,width,Category\n1,007.png,40,NA\n2,sub/b.png,40,é",
        "007.png,NA\nsub/b.png,é",
        "007.png NA\nsub/b.png  é\n",
        "image,é,NA\n007.png,0,1\nsub/b.png,1.0,0\nc.png,0,0",
        "file,label,confidence\nroot/007.png,NA,0.9\nroot/sub/b.png,é,0.8\nroot/c.png,unknown,0.1",
    ],
)
def test_a_labels_file_as_people_save_it(text):
    Path("labels.csv").write_bytes(text.encode())
    dataset = vx.read_folder(tree("007.png", "sub/b.png", "c.png"), labels=Path("labels.csv"))
    assert [(s.name, s.label) for s in dataset.train] == [("007.png", "NA"), ("sub/b.png", "é")]
    assert [s.name for s in dataset.unlabeled] == ["c.png"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,label\na.png,x\n\nz.png,x", "line 4: there is no image 'z.png'"),
        (b"file,label\na.png,x\na,y", "line 3: 'a' is 'y', but 'x' on line 2"),
        (b"file,label\n1.png,x", "line 2: '1.png' could be p/1.png or q/1.png"),
        (b"file,label\na.png,cat\np/1.png,Cat", "line 3: it has 'Cat', but line 2 has 'cat'"),
        (b"file,label\na.png,fish, chips", "line 2: more cells"),
        (b'file,label\na.png,"x\np/1.png,y', "Check the quotes"),
        (b"file,label\ngone/a.png,x", "there is no image 'gone/a.png'"),
        (b"file,label\na.png,cat\np/1.png,cat.", "Spell them alike"),
        (b"file\na.png", "label column is missing"),
        (b"gone.png,x\na.png,y", "line 1: there is no image 'gone.png'"),
        (b"foto,art\nz,x", "no column names an image"),
        (b"image,breed,colour\na.png,x,y", "It has breed, colour.*label_column"),
        (b"image,x,y\na.png,1,1", "line 2: 'a.png' is in several classes"),
        (b"file,label,case\na.png,x,1\na.png,x,2", "line 3: 'a.png' is '2', but '1'"),
        ("file,label\na.png,é".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_doubtful_labels_file_gets_its_cause(content, cause):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(vx.UserError, match=cause):
        vx.read_folder(tree("a.png", "p/1.png", "q/1.png"), labels=Path("labels.csv"))


def test_a_named_column_and_names_with_spaces():
    root = tree("my cat.png", "b.png")
    Path("labels.csv").write_text("image,breed,colour\nb.png,pug,black")
    assert vx.read_folder(root, labels=Path("labels.csv"), label_column="Colour").classes == ["black"]
    Path("labels.txt").write_text("my cat.png Maine Coon\nb.png pug")
    assert vx.read_folder(root, labels=Path("labels.txt")).classes == ["Maine Coon", "pug"]


def test_a_file_past_the_limit_is_refused_unread():
    with Path("labels.csv").open("wb") as file:
        file.truncate(200_000_000)
    with pytest.raises(vx.UserError, match="the limit"):
        vx.read_folder(tree("a.png"), labels=Path("labels.csv"))


PIECES = [
    *(
        "a.png",
        "b",
        "sub/c.png",
        "1",
        "0",
        "file",
        "label",
        "group",
        "confidence",
        "unknown",
        "é",
        "x" * 200_000,
    ),
    *(
        ",",
        ",",
        ";",
        "\t",
        "|",
        " ",
        "\n",
        "\n",
        "\r",
        '"',
        "'=",
        "\0",
        "\\",
        "/",
        ".",
        "..",
        "\ufeff",
        "\u2028",
    ),
]


@pytest.mark.parametrize("seed", range(5))
def test_any_text_gives_labels_or_a_message(seed):
    draw, root, outcomes = random.Random(seed), tree("a.png", "b.png", "sub/c.png", "1.png"), set()
    for _ in range(400):
        start = draw.choice(["", "", "file,label\n", "a.png,x\n", "file,x,y\n", "id;group\n"])
        text = start + "".join(draw.choices(PIECES, k=draw.randrange(14)))
        Path("labels.csv").write_bytes(text.encode() + draw.choice([b""] * 20 + [b"\xff"]))
        try:
            outcomes.add(bool(vx.read_folder(root, labels=Path("labels.csv")).train))
        except vx.UserError as error:
            assert "labels.csv" in str(error) and len(str(error)) < 5000, repr(text[:200])
            outcomes.add("message")
    assert outcomes == {True, False, "message"}


@pytest.mark.parametrize("seed", range(30))
def test_any_table_that_a_csv_writer_saves_reads_back(seed):
    draw = random.Random(seed)
    names = [
        f"{draw.choice(['', 'p/', 'p/q r/'])}{number}{draw.choice(['', ' b', ',é'])}.png"
        for number in range(6)
    ]
    truth = {name: draw.choice(["cat", "1", "sea, sky", 'a "b"', "猫", "x;y"]) for name in names}
    header, order = draw.choice([("file", "label"), ("Bild", "Art"), None]), draw.choice([1, -1])
    with Path("labels.csv").open("w", encoding=draw.choice(["utf-8", "utf-8-sig"]), newline="") as file:
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file, delimiter=draw.choice(",;\t|"), quoting=quoting)
        writer.writerows(row[::order] for row in [header, *truth.items()] if row)
    assert {s.name: s.label for s in vx.read_folder(tree(*names), labels=Path("labels.csv")).train} == truth


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("patient,scan,label\n2,1,x\n1,2,y", "x:2 y:1"),
        ("file,group,patient_id,label\n1,arm,P7,x\n2,arm,p7,y", "x:P7 y:P7"),
        ("file,MRN,label\n1,007,x\n2,7.0,y", "x:007 y:007"),
        ("image,case,target,fold\n1,1,0,3\n2,0,1,4", "case:None target:None"),
        ("image,subject\n1,maths\n2,art", "maths:None art:None"),
        ("image,patient_id\n1,p\n2,q", ""),
        ("img,defect\n1.png,defect\n2.png,ok", "defect:None ok:None"),
        ("file label patient\n1.png x p\n2.png y q", "x:p y:q"),
    ],
)
def test_columns_with_titles_that_mean_something(text, expected):
    Path("labels.csv").write_text(text)
    dataset = vx.read_folder(tree("1.png", "2.png"), labels="labels.csv")
    assert [f"{sample.label}:{sample.group}" for sample in dataset.train] == expected.split()


def test_two_columns_that_name_images_get_a_question_and_unused_ones_a_note():
    root = tree("1.png", "2.png", "3.png")
    Path("labels.csv").write_text("left,right,label\n2,1,x\n1,2,y")
    with pytest.raises(vx.UserError, match="columns 1 and 2 both name images"):
        vx.read_folder(root, labels="labels.csv")
    Path("labels.csv").write_text("file,label,lot,split\n1,x,a,train\n2,x,b,Test\n3,y,c,")
    dataset = vx.read_folder(root, labels="labels.csv")
    assert [sample.name for sample in dataset.test] == ["2.png"] and "Not used: lot." in dataset.notes[0]


def test_likely_slips_are_pointed_out_and_still_count():
    labels = ["daisy", "daisy", "dais", "?", "rose", "part1", "part1", "part2"]
    Path("flowers").mkdir()
    for number in range(len(labels)):
        Path(f"flowers/{number}.png").touch()
    Path("l.csv").write_text("file,label\n" + "".join(f"{n}.png,{label}\n" for n, label in enumerate(labels)))
    dataset = vx.read_folder("flowers", labels="l.csv")
    assert set(dataset.classes) == set(labels) and len(dataset.notes) == 2
    assert "'?' counts as a class" in dataset.notes[0] and "'dais'. Did you mean 'daisy'?" in dataset.notes[1]
