"""What a labels file says of one image, with the two columns that `vx label` adds."""

from dataclasses import dataclass

SOURCE, REVIEW = "vx_source", "vx_review"
# A label that was given beside a model's guess agrees with it or doesn't, or replaces an earlier one.
CONFIRMED, CORRECTED, WAS = "confirmed", "corrected", "was "
SKIPPED, KEPT, EXCLUDED = "skipped", "kept", "excluded"
REVIEWS = ("", SKIPPED, KEPT, EXCLUDED)


@dataclass(frozen=True, slots=True)
class Entry:
    label: str = ""
    source: str = ""  # Blank if a person gave the label unaided.
    review: str = ""

    @property
    def unaided(self) -> str | None:
        """As `Sample.unaided`."""
        if self.source.startswith(WAS):
            return self.source.removeprefix(WAS)
        return "" if self.source else None


def is_a_source(text: str) -> bool:
    return text in ("", CONFIRMED, CORRECTED) or text.startswith(WAS)
