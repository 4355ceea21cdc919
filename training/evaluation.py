"""The figures of docs/accuracy.md for audio without timed labels, through the public API.

    python -m training.evaluation [french] [filler-free]

No result of this module may be used for training or for a threshold.
"""

import re
import sys
from collections import Counter

import fpcore
from fpcore.core.cut_list import PAUSE, Cut
from training.corpus import FILLER_FREE_SOURCES, STORE_DIRECTORY, Clip, Split, list_clips


def _detect_fillers(clip: Clip) -> list[Cut]:
    cuts = fpcore.detect(clip.path, store=STORE_DIRECTORY).cuts
    return [cut for cut in cuts if cut.label != PAUSE]


def evaluate_french() -> None:
    """Print the detections in each turn against its count of "euh", which has no times."""
    counts = Counter[str]()
    for clip in list_clips("french", split=Split.TEST):
        transcript = clip.path.with_suffix(".TextGrid").read_text()
        filler_count = len(re.findall(r"\beuh\b", transcript))
        listed = _detect_fillers(clip)
        cut_count = sum(cut.action == "cut" for cut in listed)
        counts.update(
            transcribed=filler_count,
            listed=len(listed),
            cut=cut_count,
            listed_within_count=min(filler_count, len(listed)),
            cut_within_count=min(filler_count, cut_count),
        )
    print("french", dict(counts), flush=True)


def evaluate_filler_free_audio() -> None:
    for source in FILLER_FREE_SOURCES:
        clips = list_clips(source, split=Split.TEST)
        listed = [cut for clip in clips for cut in _detect_fillers(clip)]
        cut_count = sum(cut.action == "cut" for cut in listed)
        print(f"{source}: {len(clips)} clips, {len(listed)} listed, {cut_count} cut", flush=True)


_EVALUATIONS = {"french": evaluate_french, "filler-free": evaluate_filler_free_audio}

if __name__ == "__main__":
    for name in sys.argv[1:] or _EVALUATIONS:
        _EVALUATIONS[name]()
