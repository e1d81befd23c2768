"""What a logger plugin subclasses."""

from typing import Any


class Logger:
    """It hears of a run as it goes, in the first process only. On a resume it is built again."""

    def log(self, stage: str, epoch: int, figures: dict[str, float]) -> None:
        """Called after each epoch, with the numbers of its line in metrics.jsonl."""

    def finish(self, result: dict[str, Any]) -> None:
        """Called with result.json, if the run gets that far."""

    def close(self) -> None:
        """Called however the run ends."""
