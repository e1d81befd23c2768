import unicodedata
from pathlib import Path

import pytest

import vx
from helpers import tree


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
    dataset = vx.read_folder(root, unlabeled=root / "more", layout="splits")
    assert labels(dataset) == {"train": ["a", "b"], "unlabeled": [None] * 3}
    assert "1 image in test" in dataset.notes[0]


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
        ("exam homework test", {"train": ["exam", "homework", "test"]}),
        ("images", {"unlabeled": [None]}),
        ("train/images test/images", {"unlabeled": [None]}),
        ("train/a train/b test/unknown", {"train": ["a", "b"]}),
        ("invalid valid", {"train": ["invalid", "valid"]}),
        ("test_tube train_station", {"train": ["test_tube", "train_station"]}),
    ],
)
def test_split_words_in_folder_names(folders, expected):
    assert labels(vx.read_folder(tree(*(f"{folder}/1.png" for folder in folders.split())))) == expected


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("classes", {"train": ["test", "train"]}),
        ("flat", {"unlabeled": [None] * 2}),
        ("auto", {"unlabeled": [None]}),
    ],
)
def test_a_stated_layout(layout, expected):
    assert labels(vx.read_folder(tree("train/1.png", "test/1.png"), layout=layout)) == expected


@pytest.mark.parametrize(
    ("folders", "rows", "expected"),
    [
        ("train/cat train/dog", "cat/1.png,dog", "dog cat dog dog"),
        ("cat dog", "cat/1.png,fox", "fox cat dog dog"),
        ("cat dog", "cat/1.png,\ndog/1.png,cat", "cat cat dog"),
        ("2025 2026", "2025/1.png,cat\n2026/1.png,dog", "cat dog"),
        ("cat dog", "cat/1.png,", "cat dog dog"),
        ("day1 day2", "day1/1.png,defect", "defect"),
        ("0 1", "0/1.png,0\n1/1.png,1", "0 0 1 1"),
    ],
)
def test_a_row_overrides_its_own_image_where_the_folders_are_classes(folders, rows, expected):
    Path("labels.csv").write_text(f"file,label\n{rows}")
    root = tree(*(f"{folder}/{number}.png" for folder in folders.split() for number in (1, 2)))
    assert [s.label for s in vx.read_folder(root, labels=Path("labels.csv")).train] == expected.split()


def test_numbered_folders_that_may_or_may_not_be_classes_get_a_question():
    Path("labels.csv").write_text("file,label\n1/a.png,0\n2/a.png,1")
    with pytest.raises(vx.UserError, match="Say which with --layout"):
        vx.read_folder(tree("1/a.png", "2/a.png", "3/a.png"), labels=Path("labels.csv"))


@pytest.mark.parametrize(
    ("names", "header", "groups"),
    [
        ("a/1.png b/2.png a/3.png", "file,Patient ID", True),
        ("a/1.png b/2.png a/3.png", "file,lot", "lot"),
        ("a/p/1.png b/p/2.png a/q/3.png", "", 2),
        ("train/p/a/1.png train/p/b/2.png train/q/a/3.png", "", 1),
        ("a/p_1.png b/p_2.png a/q_3.png", "", "^(.+)_"),
    ],
)
def test_groups_from_a_column_a_folder_level_or_a_pattern(names, header, groups):
    Path("groups.csv").write_text(f"{header}\n1.png,p\n2.png,p\n3.png,q")
    dataset = vx.read_folder(
        tree(*names.split()), labels=Path("groups.csv") if header else None, groups=groups
    )
    assert sorted((s.label, s.group) for s in dataset.train) == [("a", "p"), ("a", "q"), ("b", "p")]
    assert any("2 groups" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("groups", "cause"), [("lot", "no column 'lot'"), (3, "no image a group"), ("(", "regular")]
)
def test_groups_that_dont_fit_get_their_cause(groups, cause):
    with pytest.raises(vx.UserError, match=cause):
        vx.read_folder(tree("a/1.png", "b/1.png"), groups=groups)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("cat/1.png,wolf\ndog/1.png,fox", "Say which with --layout"), ("cat/1.png,Dog", "Spell them alike")],
)
def test_corrections_that_could_mean_two_things_get_a_question(rows, cause):
    Path("labels.csv").write_text(f"file,label\n{rows}")
    with pytest.raises(vx.UserError, match=cause):
        vx.read_folder(tree("cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"), labels="labels.csv")


def test_one_shared_name_doesnt_make_the_folders_classes():
    rows = ["east/0.png,cat", "east/1.png,dog", "west/0.png,dog", "west/1.png,cat", "other/0.png,other"]
    Path("labels.csv").write_text("\n".join(rows))
    root = tree(*(f"{folder}/{n}.png" for folder in ("east", "west", "other") for n in range(3)))
    assert vx.read_folder(str(root), labels="labels.csv").classes == ["cat", "dog", "other"]


def test_a_class_may_have_the_name_of_a_junk_file():
    root = tree("license/1.png", "passport/1.png", "LICENSE.txt", "passport/license")
    dataset = vx.read_folder(root)
    assert dataset.classes == ["license", "passport"] and not dataset.notes


def test_a_row_never_labels_an_unlabelled_image_of_the_same_name():
    root = tree("images/1.png", "images/2.png", "../more/images/1.png")
    Path("labels.csv").write_text("file,label\nimages/1.png,a\nimages/2.png,b\n")
    dataset = vx.read_folder(root, labels="labels.csv", unlabeled=Path("more/images").absolute())
    assert [sample.source.parent for sample in dataset.train] == [root / "images"] * 2
    assert len({sample.name for sample in dataset.samples()}) == 3


def test_unlabelled_images_join_the_group_of_their_folder():
    root = tree("a/p1/1.png", "b/p2/1.png", "../pool/p1/2.png", "../pool/p2/visit/2.png")
    dataset = vx.read_folder(root, unlabeled=Path("pool").absolute(), groups=2)
    assert [sample.group for sample in dataset.samples()] == ["p1", "p2", "p1", "p2"]


def test_an_odd_word_in_a_split_column_leaves_the_test_images_held_out():
    Path("labels.csv").write_text("file,label,split\n1.png,a,train\n2.png,b,tarin\n3.png,a,test\n")
    dataset = vx.read_folder(tree("1.png", "2.png", "3.png"), labels="labels.csv")
    assert labels(dataset) == {"train": ["a", "b"], "test": ["a"]} and "'tarin'" in dataset.notes[0]
