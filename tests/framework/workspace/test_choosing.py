import numpy as np
import pytest

import vx
from helpers import write_photos
from vx.arrays import unit_rows
from vx.inference.spaces import OBJECTS
from vx.workspace import workspace
from vx.workspace.backbone import open_encoder
from vx.workspace.catalogue import Catalogue
from vx.workspace.choosing import NOISE, choose, similarity


def mask(count, rows):
    return np.isin(np.arange(count), rows)


@pytest.mark.parametrize("seed", range(4))
def test_each_pick_leaves_the_least_variance(seed):
    random = np.random.default_rng(seed)
    kernel, weights = similarity({OBJECTS: unit_rows(random.normal(size=(30, 4)))}, {}), random.random(30)

    def variance(rows):
        known = kernel[rows][:, rows] + NOISE * np.eye(len(rows))
        return weights @ (kernel - kernel[:, rows] @ np.linalg.inv(known) @ kernel[rows]).diagonal()

    expected = [0, 1]
    for _ in range(6):
        expected.append(min(set(range(25)) - set(expected), key=lambda row: variance([*expected, row])))
    assert choose(kernel, weights, mask(30, [0, 1]), mask(30, range(2, 25)), 6) == expected[2:]


def test_first_picks_cover_the_clusters_and_later_ones_go_where_labels_are_missing():
    random = np.random.default_rng(0)
    cluster = np.array([0] * 200 + [1] * 60 + [2] * 20 + [3] * 8)
    kernel = similarity({OBJECTS: unit_rows(np.eye(8)[cluster] + 0.05 * random.normal(size=(288, 8)))}, {})

    def clusters(taken, count):
        return set(cluster[choose(kernel, np.ones(288), mask(288, taken), ~mask(288, taken), count)].tolist())

    assert clusters([], 5) == {0, 1, 2, 3}
    assert clusters([0, 1, 2, 200, 201], 3) >= {2, 3}


def test_a_folder_too_large_for_one_graph_is_sampled_in_turns(trained, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_GRAPH", 24)
    samples = vx.read_folder(write_photos("photos", 25, flat=True).absolute()).unlabeled
    space, truth = (
        workspace.Workspace(Catalogue.read(samples, open_encoder(trained))),
        {s: s.name.split("_")[0] for s in samples},
    )
    for count in (9, 30, 30):
        chosen = space.next(count)
        assert len(set(chosen)) == count and space.labels.keys().isdisjoint(chosen)
        for sample in chosen:
            space.label(sample, truth[sample])
    assert space.refit().answer(space.catalogue.features(samples)).labels == list(truth.values())
