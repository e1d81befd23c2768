import unicodedata
from pathlib import Path

import pytest

import vx
from helpers import picture


def tree(*names):
    for name in names:
        path = Path("root", name).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(0, 0).save(path, "PNG")
    return Path("root").absolute()


def labels(dataset):
    return {split: [s.label for s in samples] for split, samples in dataset.parts().items() if samples}


def test_junk_is_never_an_image_or_a_class_and_other_files_are_counted():
    junk = (".DS_Store", "a/._1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/a/1.jpg", "b/x/Thumbs.db")
    root = tree("a/1.JPEG", "a/2.jfif", "b/x/1.webp", "a/notes.txt", "a/more.txt", "b/film.mov", *junk)
    (root / "nothing").mkdir()
    dataset = vx.read_folder(root)
    assert dataset.classes == ["a", "b"] and labels(dataset) == {"train": ["a", "a", "b"]}
    assert "2 .txt, 1 .mov" in dataset.notes[0] and "nothing" in dataset.notes[1]


def test_natural_order_links_and_the_folder_that_unzipping_adds():
    root = tree("zip/10/a.png", "zip/2/a.png", "zip/1/deep/er/a.png", "../elsewhere/a.png")
    (root / "zip/3").symlink_to(root.parent / "elsewhere")
    (root / "zip/2/loop").symlink_to(root)
    (root / "zip/2/self").symlink_to("self")
    assert labels(vx.read_folder(root)) == {"train": ["1", "2", "3", "10"]}


@pytest.mark.parametrize(
    "names",
    [("Train", "val", "test"), ("training", "valid", "testing"), ("train/train", "Validation", "evaluation")],
)
def test_split_folders_match_classes_by_name(names):
    train, validation, test = names
    root = tree(
        *(f"{train}/{c}/1.png" for c in "abc"),
        f"{validation}/a/1.png",
        f"{validation}/c/1.png",
        f"{test}/c/x/1.png",
    )
    assert labels(vx.read_folder(root)) == {"train": ["a", "b", "c"], "validation": ["a", "c"], "test": ["c"]}


def test_a_class_that_training_lacks_is_an_error():
    with pytest.raises(vx.UserError, match=r"'Cats', which training lacks\. Did you mean 'cats'"):
        vx.read_folder(tree("train/cats/1.png", "train/dogs/1.png", "val/Cats/1.png")).check()


def test_an_accent_spelt_two_ways_is_one_class():
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    dataset = vx.read_folder(tree(f"train/{decomposed}/1.png", "train/猫 o'x/1.png", f"val/{composed}/1.png"))
    assert labels(dataset) == {"train": [composed, "猫 o'x"], "validation": [composed]}


def test_unlabelled_images():
    root = tree("a/1.png", "b/1.png", "more/x/1.png", "unlabeled/1.png", "loose.png", "test/1.png")
    dataset = vx.read_folder(root, unlabeled=root / "more")
    assert labels(dataset) == {"train": ["a", "b"], "unlabeled": [None] * 3}
    assert "1 images in test" in dataset.notes[0]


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
        (b"file,label\na.png,cat\np/1.png,Cat", "line 3: 'Cat' is 'cat' on line 2"),
        (b"file,label\na.png,fish, chips", "line 2: more cells"),
        (b'file,label\na.png,"x\np/1.png,y', "Check the quotes"),
        (b"file,label\ngone/a.png,x", "there is no image 'gone/a.png'"),
        (b"file,label\na.png,cat\np/1.png,cat.", "Spell them alike"),
        (b"a.png,x", "no header row"),
        ("file,label\na.png,é".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_doubtful_labels_file_gets_its_cause(content, cause):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(vx.UserError, match=cause):
        vx.read_folder(tree("a.png", "p/1.png", "q/1.png"), labels=Path("labels.csv"))


def test_a_labels_file_for_the_pool_adds_to_class_folders():
    Path("labels.csv").write_text("file,label\nu.png,b")
    root = tree("train/a/1.png", "train/b/1.png", "val/a/2.png", "unlabeled/u.png", "unlabeled/v.png")
    found = labels(vx.read_folder(root, labels=Path("labels.csv")))
    assert found == {"train": ["a", "b", "b"], "validation": ["a"], "unlabeled": [None]}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("training_set/a training_set/b test_set/a", {"train": ["a", "b"], "test": ["a"]}),
        ("seg_train/seg_train/a seg_train/seg_train/b seg_val/b", {"train": ["a", "b"], "validation": ["b"]}),
        ("bus car train", {"train": ["bus", "car", "train"]}),
        ("train/bus train/train val/train", {"train": ["bus", "train"], "validation": ["train"]}),
        ("invalid valid", {"train": ["invalid", "valid"]}),
        ("test_tube train_station", {"train": ["test_tube", "train_station"]}),
    ],
)
def test_split_words_in_folder_names(folders, expected):
    assert labels(vx.read_folder(tree(*(f"{folder}/1.png" for folder in folders.split())))) == expected
