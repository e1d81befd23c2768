"""An audit's findings as people see them: each problem once, with what to do about it."""

from dataclasses import dataclass

from vx.workspace.findings import Findings, ListedImage


@dataclass(frozen=True)
class Kind:
    title: str
    advice: str


# An image appears under the first of these that it has, and under any leak.
KINDS = {
    "unreadable": Kind("Unreadable files", "A run leaves these out. Copy them again if you need them."),
    "conflicting_labels": Kind(
        "One image, two labels", "A model must get one wrong. Give all the right label."
    ),
    "dark": Kind("Dark images", "Much darker than the others. Leave out those that you can't judge."),
    "blurred": Kind("Blurred images", "Much softer than the others. Leave out those that you can't judge."),
    "no_class": Kind(
        "Images of no class", "Unlike the labelled images. Leave out those that belong to no class."
    ),
    "wrong_labels": Kind(
        "Likely wrong labels", "A model's opinion, the surest first. Look before you change one."
    ),
    "leaks": Kind("Leaks between splits", "One group on two sides. A run leaves its images out of training."),
    "exact_duplicates": Kind("Exact duplicates", "The same pixels in several files. One of each is enough."),
    "near_duplicates": Kind(
        "Copies and shots",
        "One picture edited, or shots of one thing. They stay in one split, so all can stay.",
    ),
}


@dataclass(frozen=True)
class Problem:
    kind: str
    files: list[str]
    reason: str = ""  # Why a file is unreadable.
    suggested: str = ""
    confidence: float = 0


def problems_in(findings: Findings) -> list[Problem]:
    everything = [Problem("unreadable", [bad.file], bad.reason) for bad in findings.unreadable]
    everything += [
        Problem("wrong_labels", [each.file], suggested=each.suggested, confidence=each.confidence)
        for each in findings.wrong_labels or ()
    ]
    for kind in KINDS.keys() - {"unreadable", "wrong_labels"}:
        for found in getattr(findings, kind) or ():
            members = [found] if isinstance(found, ListedImage) else found
            labelled_first = sorted(members, key=lambda entry: (not entry.label, len(entry.file), entry.file))
            everything.append(Problem(kind, [entry.file for entry in labelled_first]))
    reviewed, shown, problems = set(findings.reviewed), set(findings.reviewed), []
    for problem in sorted(everything, key=lambda problem: list(KINDS).index(problem.kind)):
        # A dark picture in two splits is a leak as well.
        is_new_leak = problem.kind == "leaks" and not reviewed.issuperset(problem.files)
        if is_new_leak or not shown.issuperset(problem.files):
            shown.update(problem.files)
            problems.append(problem)
    return problems
