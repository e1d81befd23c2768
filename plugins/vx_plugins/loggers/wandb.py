import os
import uuid
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import vx

if not find_spec("wandb"):
    raise vx.UserError("This logger needs vx's wandb extra: pip install wandb")


class WandB(vx.Logger):
    """Settings, curves and scores for Weights & Biases. A resumed run goes on under the same id.

    project: Its name there.
    offline: Keep everything in the run's `wandb` folder, for `wandb sync`. WANDB_MODE can say so too.
    """

    def __init__(
        self, folder: Path, recipe: dict[str, Any], *, project: str = "vx", offline: bool = False
    ) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        if not (saved := folder / "wandb-run-id").exists():
            saved.write_text(uuid.uuid4().hex)
        try:
            self.run = wandb.init(
                project=project,
                name=folder.name,
                id=saved.read_text(),
                resume="allow",
                dir=folder.absolute(),  # Its service runs in another folder.
                config=self.flat(recipe),
                mode="offline" if offline else None,
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.Error as error:
            raise vx.UserError(
                f"wandb can't start ({error}). Run `wandb login`, or set offline = true."
            ) from error
        self.exit_code = 1

    def log(self, stage: str, epoch: int, figures: dict[str, float]) -> None:
        self.run.define_metric(f"{stage}/*", step_metric=f"{stage}/epoch")
        self.run.log({f"{stage}/{name}": value for name, value in (figures | {"epoch": epoch}).items()})

    def finish(self, result: dict[str, Any]) -> None:
        self.run.summary.update(self.flat(self.scores(result)))
        self.exit_code = 0

    def close(self) -> None:
        self.run.finish(self.exit_code)
