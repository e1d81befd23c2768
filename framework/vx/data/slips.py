"""Labels that are probably slips of the hand. They still count as classes, since they may be meant."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

NOT_SURE = {"?", "??", "???", "unsure", "not sure", "unknown"}
MOST_CLASSES = 300  # Each lone label is compared with all the others.


def describe_slips(labels: Iterable[str]) -> list[str]:
    counts = Counter(labels)
    notes = [
        f"'{label}' counts as a class. Where you aren't sure, leave the label blank."
        for label in counts
        if label.casefold() in NOT_SURE
    ]
    # Names such as part1 and part2 are alike on purpose.
    words = [label for label in counts if label.replace(" ", "").isalpha()][:MOST_CLASSES]
    common = [label for label in words if counts[label] > 1]
    for label in words:
        if counts[label] == 1 and (close := get_close_matches(label, common, n=1, cutoff=0.8)):
            notes.append(f"Only one image is '{label}'. Did you mean '{close[0]}'?")
    return notes
