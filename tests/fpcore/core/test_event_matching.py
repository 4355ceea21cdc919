import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpcore.core.event_matching import MatchCounts, count_matches
from fpcore.core.timeline import Span

event_lists = st.lists(
    st.tuples(st.integers(0, 300), st.integers(5, 90)).map(
        lambda event: Span(event[0] / 101, (event[0] + event[1]) / 101)
    ),
    min_size=1,
    max_size=8,
)


@pytest.mark.filterwarnings("ignore")
@given(event_lists, event_lists, st.sampled_from([0.1, 0.2]))
def test_collar_scores_equal_sed_eval_scores(references, detections, collar):
    from sed_eval.sound_event import EventBasedMetrics

    def to_event_rows(spans):
        return [{"event_label": "uh", "onset": span.start, "offset": span.end} for span in spans]

    metrics = EventBasedMetrics(["uh"], t_collar=collar)
    metrics.evaluate(to_event_rows(references), to_event_rows(detections))
    expected = metrics.overall_f_measure()
    counts = count_matches(references, detections, collar)
    assert counts.precision == pytest.approx(expected["precision"])
    assert counts.recall == pytest.approx(expected["recall"])
    assert counts.compute_f_score() == pytest.approx(expected["f_measure"])


def test_reference_matches_at_most_once_and_adjacent_spans_do_not_match():
    detections = [Span(1, 1.2), Span(1.3, 1.5), Span(4, 4.5)]
    assert count_matches([Span(1, 1.5), Span(3, 4)], detections) == MatchCounts(
        match_count=1, reference_count=2, detection_count=3
    )
