from importlib.util import find_spec
from pathlib import Path

import vx

if not find_spec("tensorboard"):
    raise vx.UserError("This logger needs vx's tensorboard extra: pip install tensorboard")


class TensorBoard(vx.Logger):
    """Curves for TensorBoard, in the run's `tensorboard` folder."""

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(folder / "tensorboard"))

    def log(self, stage: str, epoch: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self.writer.add_scalar(f"{stage}/{name}", value, epoch)

    def close(self) -> None:
        self.writer.close()
