"""What `unhem train --detector neural` gains from labels, and loses to labels that omit fillers.

    python -m training.adaptation

An adapter is trained on three of the fully transcribed validation calls, and is scored on the
fourth. The default model is the one that was trained without any of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.event_matching import MatchCounts, count_matches
from fpcore.core.timeline import Span
from fpcore.detectors.base import MIN_LISTED_SCORE, LinearAdapter
from fpcore.detectors.neural.detector import find_candidates
from fpcore.detectors.neural.sliding_window import STRIDE
from fpcore.detectors.neural.training import EncodedSegment, train_adapter
from fpcore.features.frames import FRAME_RATE
from training.calibrate import fit_calibration
from training.corpus import Clip
from training.frozen import load_encoded_clip
from training.recipe import Ensemble, predict_validation_calls, train_validation_ensemble
from training.targets import WORD, read_transcript

_SEGMENT_FRAMES = 3000
_TEST_CALL_COUNT = 1
_OMITTED_FRACTIONS = (0.0, 0.1, 0.3)


def _create_segments(clip: Clip, ensemble: Ensemble, *kinds: str) -> Iterator[EncodedSegment]:
    """Yield the minutes of `clip`, with the transcript rows of `kinds` as their fillers."""
    encoded = load_encoded_clip(clip)
    logits = ensemble.predict_logits(encoded)[:, :WORD]
    fillers = [row.span for row in read_transcript(clip) if row.kind in kinds]
    for first, end in pairwise([*range(0, len(logits), _SEGMENT_FRAMES), len(logits)]):
        span = Span(first / FRAME_RATE, end / FRAME_RATE)
        yield EncodedSegment(
            encoded.energy[first:end],
            logits[first:end],
            encoded.rows[first // STRIDE : end // STRIDE],
            [f.intersect(span).shift(-span.start) for f in fillers if f.compute_overlap(span) > 0],
            [span.shift(-span.start)],
            clip.group,
        )


def _compute_f1(
    segments: Sequence[EncodedSegment], logistic: FloatArray, adapter: LinearAdapter | None
) -> float:
    counts = MatchCounts()
    for segment in segments:
        offsets = adapter.compute_offsets(segment.embeddings) if adapter else None
        candidates = find_candidates(segment.logits, segment.energy_db, offsets)
        fillers = (candidate.to_filler(logistic, adapter) for candidate in candidates)
        counts += count_matches(
            segment.fillers, [f.span for f in fillers if f.score >= MIN_LISTED_SCORE]
        )
    return counts.compute_f_score()


def main() -> None:
    ensemble = train_validation_ensemble()
    results = predict_validation_calls()
    logistic = fit_calibration(results).logistic
    calls = [result.clip for result in results]
    calls.sort(key=lambda clip: -clip.path.stat().st_size)
    test_segments = [
        segment
        for clip in calls[:_TEST_CALL_COUNT]
        for segment in _create_segments(clip, ensemble, "filler", "untimed_filler")
    ]
    segments = [
        s for c in calls[_TEST_CALL_COUNT:] for s in _create_segments(c, ensemble, "filler")
    ]
    print(f"default: F1 {_compute_f1(test_segments, logistic, None):.3f}", flush=True)
    for fraction in _OMITTED_FRACTIONS:
        rng = np.random.default_rng(0)
        labelled = [
            replace(segment, fillers=[f for f in segment.fillers if rng.random() >= fraction])
            for segment in segments
        ]
        adapter = train_adapter(labelled.copy, logistic).adapter
        label_count = sum(len(segment.fillers) for segment in labelled)
        f1 = _compute_f1(test_segments, logistic, adapter)
        print(f"{label_count} labels, {fraction:.0%} omitted: F1 {f1:.3f}", flush=True)


if __name__ == "__main__":
    main()
