"""Counts and durations that summarize a cut list."""

from collections import Counter

from fpcore.core.cut_list import CutList
from fpcore.core.timeline import merge_spans, overlaps_any
from fpcore.planning.plan import OTHER_SOUND, REJECTED, WRITING

_USER_REASONS = REJECTED, None


def count_fillers(cut_list: CutList) -> Counter[str]:
    """Count the fillers by result. Pauses, redactions and rejected detections do not count."""
    fillers = [
        cut
        for cut in cut_list.cuts
        if cut.kind == "filler" and (cut.action != "keep" or cut.reason not in _USER_REASONS)
    ]
    detected_spans = merge_spans(cut.filler for cut in fillers if cut.score is not None)
    counts = Counter(Found=0, Cut=0, Vetoed=0, Unsure=0)
    for cut in fillers:
        if cut.score is None and overlaps_any(detected_spans, cut.filler):
            continue  # added on top of a detection
        counts["Found"] += 1
        if cut.action != "keep":
            counts["Cut"] += 1
        else:
            counts["Vetoed" if cut.reason in (WRITING, OTHER_SOUND) else "Unsure"] += 1
    return counts


def count_shortened_pauses(cut_list: CutList) -> int:
    return sum(cut.kind == "pause" and cut.action == "cut" for cut in cut_list.cuts)


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s"
