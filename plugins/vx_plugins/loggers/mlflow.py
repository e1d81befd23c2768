import os
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import vx

if not find_spec("mlflow"):
    raise vx.UserError("This logger needs vx's mlflow extra: pip install mlflow")


class MLflow(vx.Logger):
    """Settings, curves and scores for MLflow. A resumed run goes on under the same id.

    uri: The tracking server or store. By default, MLFLOW_TRACKING_URI, or else mlflow.db beside the run.
    experiment: Its name. It is made if need be.
    """

    def __init__(
        self, folder: Path, recipe: dict[str, Any], *, uri: str | None = None, experiment: str = "vx"
    ) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Param

        local = f"sqlite:///{(folder.absolute().parent / 'mlflow.db').as_posix()}"
        self.client, self.status = (
            MlflowClient(uri or os.environ.get("MLFLOW_TRACKING_URI") or local),
            "KILLED",
        )
        if not (saved := folder / "mlflow-run-id").exists():
            known = self.client.get_experiment_by_name(experiment)
            number = known.experiment_id if known else self.client.create_experiment(experiment)
            run = self.client.create_run(number, run_name=folder.name).info.run_id
            self.client.log_batch(
                run, params=[Param(key, str(value)) for key, value in self.flat(recipe).items()]
            )
            saved.write_text(run)
        self.run = saved.read_text()

    def log(self, stage: str, epoch: int, figures: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self.client.log_batch(
            self.run, [Metric(f"{stage}/{name}", x, now, epoch) for name, x in figures.items()]
        )

    def finish(self, result: dict[str, Any]) -> None:
        for split, figures in self.scores(result).items():
            self.log(split, 0, figures)
        self.status = "FINISHED"

    def close(self) -> None:
        self.client.set_terminated(self.run, self.status)
