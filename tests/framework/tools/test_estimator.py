import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import vx
from helpers import CLASSES, picture, write_tagged
from vx.inference.torch_runtime import TorchRuntime

TINY = {"model": {"name": "small_net", "width": 4}, "stage.head.image_size": 16}


@pytest.fixture
def data(photos):
    paths = sorted(photos.glob("*/*"))
    return paths, [path.parent.name for path in paths]


def test_it_gives_the_answers_of_a_run_and_saves_a_model_file(photos, data):
    paths, labels = data
    fitted = vx.ImageClassifier(set=TINY).fit(paths, labels)
    assert [path.name for path in Path().iterdir()] == [".cache"]
    run = vx.run("default", TINY | {"dataset.root": str(photos), "split.validation": 0, "split.test": 0})
    for model in (run, fitted.save("model.safetensors")):
        answers = vx.load(model).predict(paths, probabilities=True)
        assert fitted.predict_proba(paths) == pytest.approx(
            np.array([[*a.probabilities.values()] for a in answers]), abs=1e-4
        )
    assert fitted.result_["cross_validation"]["accuracy"] == run.accuracy("cross_validation")
    assert pickle.loads(pickle.dumps(fitted)).predict([np.zeros((8, 8, 3), np.uint8)])[0] in CLASSES


@pytest.mark.parametrize("kind", [str, Image.open, lambda path: np.asarray(Image.open(path))])
def test_any_images_in_any_container_with_labels_of_their_own_type(data, kind):
    images = [kind(path) for path in data[0][::2]]
    truth = [{"blue": 10, "green": 2, "red": -1}[label] for label in data[1][::2]]
    given = [label if row % 2 else None for row, label in enumerate(truth)]
    container = np.stack if isinstance(images[0], np.ndarray) else lambda x: pd.Series(x, range(99, 69, -1))
    fitted = vx.ImageClassifier(set=TINY).fit(container(images), given)
    assert fitted.classes_.tolist() == [-1, 2, 10] and fitted.predict(images).tolist() == truth
    assert fitted.classes_[fitted.predict_proba(images).argmax(1)].tolist() == truth
    assert fitted.score(images, given) == 1


def test_scikit_learns_tools_embed_each_image_once(data, monkeypatch):
    paths, labels = data
    embedded, run = [], TorchRuntime.run
    monkeypatch.setattr(
        TorchRuntime, "run", lambda own, all: run(own, (embedded.extend(b) or b for b in all))
    )
    estimator = vx.ImageClassifier(set=TINY)
    scores = cross_val_score(estimator, paths, labels, groups=np.arange(60) % 6, cv=GroupKFold(2))
    probe = TINY | {"stage.head.strategy": "auto_head", "split.find_groups": False}
    search = GridSearchCV(estimator, {"set": [TINY, probe]}, cv=2, scoring="neg_log_loss").fit(paths, labels)
    pipeline = make_pipeline(clone(estimator), KNeighborsClassifier(1)).fit(paths, labels)
    assert min(*scores, search.score(paths, labels) + 1.3, pipeline.score(paths, labels)) > 0.9
    assert len(embedded) == 60


def test_a_matrix_gives_tags():
    truth = write_tagged("photos", 60)
    paths = [f"photos/{name}" for name in truth]
    matrix = pd.DataFrame({name: [int(name in label) for label in truth.values()] for name in CLASSES[::-1]})
    fitted = vx.ImageClassifier(set=TINY).fit(paths, matrix)
    assert (
        fitted.classes_.tolist() == list(matrix) and (fitted.predict(paths) == matrix).mean(axis=None) > 0.9
    )


def test_mistakes_are_named():
    estimator, images = vx.ImageClassifier(set=TINY), [picture(n % 2, n) for n in range(4)]
    with pytest.raises(NotFittedError):
        estimator.predict(images)
    for arguments, cause in [
        (("photos", [0, 1]), "should be a list"),
        ((images, [0, 1]), "each of the 4"),
        ((images, [0, 0, 0, None]), "two classes"),
        ((images, [0, "a", 0, 1]), "all text"),
        ((images, np.full((4, 2), 2)), "0 and 1"),
        ((np.zeros((4, 8, 8, 3)), [0, 1, 0, 1]), "uint8"),
        ((["gone.png", "b.png"], [0, 1]), "no file"),
    ]:
        with pytest.raises(vx.UserError, match=cause):
            estimator.fit(*arguments)
