import vx
from helpers import write_photos
from vx.inference.encoder import Encoder
from vx.workspace.backbone import open_encoder
from vx.workspace.catalogue import Catalogue
from vx.workspace.doubts import wrong_labels
from vx.workspace.workspace import Workspace


def test_labelling_in_memory_embeds_once(trained, monkeypatch):
    samples = vx.read_folder(write_photos("photos", 15, flat=True).absolute()).unlabeled
    workspace, truth = (
        Workspace(Catalogue.read(samples, open_encoder(trained))),
        {s: s.name.split("_")[0] for s in samples},
    )
    assert workspace.refit() is None
    for sample in workspace.next(6):
        workspace.label(sample, truth[sample])
    monkeypatch.setattr(Encoder, "features", None)
    assert workspace.refit().answer(workspace.catalogue.features(samples)).labels == list(truth.values())
    assert workspace.labels.keys().isdisjoint(workspace.next(6))

    for sample in samples:
        workspace.label(sample, truth[sample])
    workspace.label(samples[0], "red")
    assert [(doubt.sample, doubt.suggested) for doubt in wrong_labels(workspace)] == [(samples[0], "blue")]
    workspace.label(samples[0], None)
    assert workspace.next(3) == samples[:1] and not wrong_labels(workspace)
