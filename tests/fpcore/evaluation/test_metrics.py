from dataclasses import astuple, replace
from math import isnan

import pytest

from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler
from fpcore.evaluation.metrics import (
    EvaluationItem,
    compute_metric_differences,
    compute_metric_estimates,
    list_errors,
)

DETECTIONS = [
    Filler(Span(10.15, 10.55), "uh", 0.9),
    Filler(Span(100, 100.2), "uh", 0.3),
    Filler(Span(500, 500.3), "um", 0.8),
]
LABELLED = [Span(10, 10.5), Span(100, 100.2)]
ITEM = EvaluationItem(
    "a.wav", "a", 1800, LABELLED, DETECTIONS, [DETECTIONS[0].span, DETECTIONS[2].span]
)


def test_metrics_match_a_worked_example():
    values = {title: estimate.value for title, estimate in compute_metric_estimates([ITEM]).items()}
    expected = {
        "F1, any overlap": 0.5,
        "F1, 200 ms collar": 0.5,
        "F1, 100 ms collar": 0,
        "recall over 230 ms": 1,
        "mean start error, ms": 150,
        "mean end error, ms": 50,
        "precision of cuts": 0.5,
        "false cuts an hour": 2,
    }
    assert {title: values[title] for title in expected} == pytest.approx(expected)


def test_errors_are_listed_by_severity():
    assert [(m.kind, m.span.start, m.score) for m in list_errors([ITEM])] == [
        ("false cut", 500, 0.8),
        ("miss", 100, 0.3),
    ]


def test_intervals_are_binomial_for_independent_groups_and_paired_between_systems():
    hit = EvaluationItem("a", "", 10, LABELLED[:1], DETECTIONS[:1], [])
    items = [replace(hit, group=str(i), detections=DETECTIONS[: i % 2]) for i in range(100)]
    recall = compute_metric_estimates(items)["recall, any overlap"]
    assert (recall.low, recall.high) == pytest.approx((0.4, 0.6), abs=0.015)
    fewer = [replace(item, detections=[]) if i < 20 else item for i, item in enumerate(items)]
    gain = compute_metric_differences(items, fewer)["recall, any overlap"]
    assert (gain.value, gain.low, gain.high) == pytest.approx((0.1, 0.045, 0.16), abs=0.012)


def test_single_short_file_has_only_count_based_intervals():
    labelled = [Span(i, i + 0.3) for i in range(3)]
    item = EvaluationItem(
        "a", "a", 36, labelled, [Filler(s, "uh", 1) for s in labelled[:2]], labelled[:2]
    )
    result = compute_metric_estimates([item])
    assert astuple(result["recall, any overlap"]) == pytest.approx((0.667, 0.208, 0.939), abs=1e-3)
    assert astuple(result["precision of cuts"]) == pytest.approx((1, 0.342, 1), abs=1e-3)
    assert astuple(result["false cuts an hour"]) == pytest.approx((0, 0, 368.9), abs=0.1)
    assert result["F1, any overlap"].low < 0.4
    assert isnan(result["mean start error, ms"].low)
    assert isnan(
        compute_metric_differences([item], [replace(item, detections=[])])[
            "recall, any overlap"
        ].low
    )


def test_many_files_without_errors_have_a_nonzero_interval():
    items = [EvaluationItem("a", str(i), 10, LABELLED[:1], DETECTIONS[:1], []) for i in range(20)]
    assert compute_metric_estimates(items)["recall, any overlap"].low == pytest.approx(
        0.839, abs=1e-3
    )


def test_merged_and_split_detections_are_not_misses_or_false_cuts():
    labelled = [Span(1, 1.3), Span(1.35, 1.6), Span(5, 6), Span(9, 9.3)]
    detections = [Filler(Span(*at), "uh", 1.0) for at in [(1, 1.6), (5, 5.4), (5.5, 6)]]
    item = EvaluationItem(
        "a", "a", 10, labelled, detections, [filler.span for filler in detections]
    )
    assert [(m.kind, m.score) for m in list_errors([item])] == [
        ("miss", None),
        ("merged", 1.0),
        ("split", 1.0),
    ]


def test_filler_time_counts_only_timed_fillers():
    labelled = [Span(1, 1.4), Span(2, 2.4), Span(5, 7)]
    item = EvaluationItem(
        "a", "a", 10, labelled, [], [], removed=[Span(0.9, 1.3)], untimed=labelled[2:]
    )
    result = compute_metric_estimates([item])
    assert result["filler time removed"].value == pytest.approx(0.3 / 0.8)
    assert isnan(result["words lost"].value)


@pytest.mark.parametrize(
    ("word_seconds", "removed_seconds", "lost_count"),
    [(0.1, 0.04, 0), (0.1, 0.06, 1), (0.4, 0.28, 0), (0.4, 0.3, 1)],
)
def test_word_is_lost_if_under_half_and_under_120_ms_remain(
    word_seconds, removed_seconds, lost_count
):
    word = Span(1, 1 + word_seconds)
    item = EvaluationItem("a", "a", 10, [], [], [], [Span(word.end - removed_seconds, 2)], [word])
    assert compute_metric_estimates([item])["words lost"].value == lost_count
