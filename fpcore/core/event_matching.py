"""One-to-one matching of detected events to reference events (Mesaros et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from fpcore.core.timeline import Span


@dataclass(frozen=True)
class MatchCounts:
    match_count: int = 0
    reference_count: int = 0
    detection_count: int = 0

    def __add__(self, other: MatchCounts) -> MatchCounts:
        return MatchCounts(
            self.match_count + other.match_count,
            self.reference_count + other.reference_count,
            self.detection_count + other.detection_count,
        )

    @property
    def precision(self) -> float:
        return self.match_count / self.detection_count if self.detection_count else 0.0

    @property
    def recall(self) -> float:
        return self.match_count / self.reference_count if self.reference_count else 0.0

    def compute_f_score(self, beta: float = 1.0) -> float:
        denominator = beta**2 * self.reference_count + self.detection_count
        return (1 + beta**2) * self.match_count / denominator if denominator else 0.0


def match_events(
    references: Sequence[Span], detections: Sequence[Span], collar: float | None = None
) -> list[tuple[int, int]]:
    """Return a maximum matching, as pairs of (index in `references`, index in `detections`).

    If `collar` is None, any overlap is a match. Otherwise the starts must differ by at most
    `collar` seconds, and the ends by at most the larger of `collar` and half the reference's
    duration, as in sed_eval.
    """
    if not references or not detections:
        return []
    starts, ends = np.array([(span.start, span.end) for span in references]).T[:, :, None]
    detected_starts, detected_ends = np.array([(span.start, span.end) for span in detections]).T
    if collar is None:
        can_match = (detected_starts < ends) & (starts < detected_ends)
    else:
        starts_match = np.abs(detected_starts - starts) <= collar
        ends_match = np.abs(detected_ends - ends) <= np.maximum(collar, (ends - starts) / 2)
        can_match = starts_match & ends_match
    detection_indices = maximum_bipartite_matching(csr_array(can_match), perm_type="column")
    return [(i, j) for i, j in enumerate(detection_indices.tolist()) if j >= 0]


def count_matches(
    references: Sequence[Span], detections: Sequence[Span], collar: float | None = None
) -> MatchCounts:
    """Return the numbers of matches, `references` and `detections`; see `match_events`."""
    return MatchCounts(
        len(match_events(references, detections, collar)), len(references), len(detections)
    )
