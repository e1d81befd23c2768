"""What a logger plugin subclasses."""

from typing import Any

from vx.runs.results import SCORED


class Logger:
    """It hears of a run as it goes, in the first process only. On a resume it is built again."""

    def log(self, stage: str, epoch: int, figures: dict[str, float]) -> None:
        """Called after each epoch, with the numbers of its line in metrics.jsonl."""

    def finish(self, result: dict[str, Any]) -> None:
        """Called with result.json, if the run gets that far."""

    def close(self) -> None:
        """Called however the run ends."""

    @staticmethod
    def flat(table: dict[str, Any]) -> dict[str, Any]:
        """A recipe, or any tables in tables, with keys such as `stage.head.optimizer.lr`."""
        found: dict[str, Any] = {}
        for key, value in table.items():
            if key == "stage":
                value = {stage["name"]: stage for stage in value}
            inner = Logger.flat(value) if isinstance(value, dict) else None
            found |= {key: value} if inner is None else {f"{key}.{name}": x for name, x in inner.items()}
        return found

    @staticmethod
    def scores(result: dict[str, Any]) -> dict[str, dict[str, float]]:
        """The plain figures of each split that a result has scored."""
        splits = {name: result[name] | result[name].get("tags", {}) for name in SCORED if result.get(name)}
        return {name: {k: v for k, v in own.items() if isinstance(v, float)} for name, own in splits.items()}
