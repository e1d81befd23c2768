import pytest

import vx
from helpers import tiny_recipe


def test_mlflow_and_wandb_get_the_settings_curves_and_scores(photos):
    run = vx.run(tiny_recipe(photos, mlflow=True, wandb={"offline": True}))
    from mlflow import MlflowClient

    client, name = MlflowClient("sqlite:///runs/mlflow.db"), (run.folder / "mlflow-run-id").read_text()
    logged, losses = client.get_run(name), [line["loss"] for line in run.metrics()]
    assert logged.info.status == "FINISHED" and logged.data.params["stage.supervised.optimizer.lr"] == "0.02"
    assert logged.data.metrics["test/accuracy"] == run.accuracy()
    assert [point.value for point in client.get_metric_history(name, "supervised/loss")] == pytest.approx(
        losses
    )
    (record,) = run.folder.glob("wandb/offline-run-*/*.wandb")
    assert all(
        text.encode() in record.read_bytes() for text in ("test.accuracy", "supervised/loss", repr(losses[0]))
    )
