"""The metrics of a set of recordings, each with its 95% confidence interval."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, gamma

from fpcore.core.arrays import FloatArray
from fpcore.core.event_matching import match_events
from fpcore.core.timeline import Span, merge_spans, overlaps_any, split_duration, subtract_spans
from fpcore.detectors.base import MIN_LISTED_SCORE, Filler

_MIN_LONG_FILLER_SECONDS = 0.23  # Tsiaras et al. find that longer fillers annoy listeners
_MIN_WORD_REMAINDER_SECONDS = 0.12  # a shortened word is still intelligible at this duration
_TIME_TOLERANCE_SECONDS = 1e-6
_COLLAR_SECONDS = {"any overlap": None, "200 ms collar": 0.2, "100 ms collar": 0.1}
_RESAMPLE_COUNT = 2000
_MIN_RESAMPLING_UNIT_COUNT = 10
_BLOCK_SECONDS = 60.0
_ERROR_KINDS = ("false cut", "false find", "miss", "merged", "split")  # by decreasing severity
_Totals = dict[str, FloatArray]  # by counter name: the observed total, then one for each resample


@dataclass(frozen=True)
class EvaluationItem:
    """The reference labels of one recording, and one system's output for it."""

    name: str
    group: str  # shared by recordings that are not independent
    duration: float
    labelled: Sequence[Span]
    detections: Sequence[Filler]  # at any score
    cut: Sequence[Span]  # the spans of the detections that would be cut
    removed: Sequence[Span] = ()  # the audio that those cuts remove
    words: Sequence[Span] = ()
    untimed: Sequence[Span] = ()  # the members of `labelled` that only enclose their filler

    @property
    def listed_fillers(self) -> list[Filler]:
        return [filler for filler in self.detections if filler.score >= MIN_LISTED_SCORE]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval; NaN where the data is insufficient."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class DetectionError:
    recording: str
    span: Span
    kind: str  # one of _ERROR_KINDS
    score: float | None  # for a miss, that of the best overlapping candidate, if any


def find_lost_words(words: Sequence[Span], removed: Sequence[Span]) -> list[Span]:
    """Return the `words` of which `removed` takes over half and leaves under 120 ms."""
    union = merge_spans(removed)
    lost_words = []
    for word in words:
        if overlaps_any(union, word):
            remainder = word.duration - sum(max(0.0, word.compute_overlap(span)) for span in union)
            limit = min(word.duration / 2, _MIN_WORD_REMAINDER_SECONDS)
            if remainder + _TIME_TOLERANCE_SECONDS < limit:
                lost_words.append(word)
    return lost_words


def _iterate_counts(item: EvaluationItem) -> Iterator[tuple[str, float, float]]:
    """Yield the counter name, time and increment of everything that is counted in `item`."""
    labelled = item.labelled
    listed = [filler.span for filler in item.listed_fillers]
    for block in split_duration(item.duration, _BLOCK_SECONDS):
        yield "seconds", block.start, block.duration
    events = {
        "labelled": labelled,
        "detected": listed,
        "cut": item.cut,
        "correct cut": [item.cut[j] for _, j in match_events(labelled, item.cut)],
        "long": [span for span in labelled if span.duration > _MIN_LONG_FILLER_SECONDS],
        "word": item.words,
        "lost word": find_lost_words(item.words, item.removed),
    }
    for name, collar in _COLLAR_SECONDS.items():
        events[name] = [labelled[i] for i, _ in match_events(labelled, listed, collar)]
    for name, spans in events.items():
        yield from ((name, span.start, 1) for span in spans)
    untimed = set(item.untimed)
    for i, j in match_events(labelled, listed):
        label = labelled[i]
        yield "long detected", label.start, label.duration > _MIN_LONG_FILLER_SECONDS
        if label not in untimed:
            yield "timed match", label.start, 1
            yield "start error", label.start, abs(label.start - listed[j].start)
            yield "end error", label.start, abs(label.end - listed[j].end)
    timed = merge_spans(span for span in labelled if span not in untimed)
    yield from (("filler seconds", span.start, span.duration) for span in timed)
    for span in subtract_spans(timed, item.removed):
        yield "remaining filler seconds", span.start, span.duration


@dataclass(frozen=True)
class _RatioMetric:
    numerator: str
    denominator: str

    def __call__(self, totals: _Totals) -> FloatArray:
        return totals[self.numerator] / totals[self.denominator]

    def compute_count_interval(self, totals: _Totals) -> FloatArray:
        return _compute_wilson_interval(totals[self.numerator][0], totals[self.denominator][0])


@dataclass(frozen=True)
class _F1Metric:
    match_counter: str

    def __call__(self, totals: _Totals) -> FloatArray:
        return 2 * totals[self.match_counter] / (totals["detected"] + totals["labelled"])

    def compute_count_interval(self, totals: _Totals) -> FloatArray:
        """Return the interval of F1, a function of matches / (matches + misses + false finds)."""
        match_count = totals[self.match_counter][0]
        event_count = totals["detected"][0] + totals["labelled"][0] - match_count
        fraction = _compute_wilson_interval(match_count, event_count)
        return 2 * fraction / (1 + fraction)


class _FalseCutRate:
    def __call__(self, totals: _Totals) -> FloatArray:
        return 3600 * (totals["cut"] - totals["correct cut"]) / totals["seconds"]

    def compute_count_interval(self, totals: _Totals) -> FloatArray:
        interval = _compute_poisson_interval(totals["cut"][0] - totals["correct cut"][0])
        return np.asarray(3600 * interval / totals["seconds"][0])


class _LostWordCount:
    """NaN if the labels time no words."""

    def __call__(self, totals: _Totals) -> FloatArray:
        return np.where(totals["word"] > 0, totals["lost word"], np.nan)

    def compute_count_interval(self, totals: _Totals) -> FloatArray:
        if not totals["word"][0]:
            return np.full(2, np.nan)
        return _compute_poisson_interval(totals["lost word"][0])


def _compute_poisson_interval(count: float) -> FloatArray:
    return np.asarray(np.nan_to_num(gamma.ppf([0.025, 0.975], [count, count + 1])))


def _compute_wilson_interval(success_count: float, trial_count: float) -> FloatArray:
    if not trial_count:
        return np.full(2, np.nan)
    test = binomtest(round(success_count), round(trial_count))
    return np.array(test.proportion_ci(method="wilson"))


_Metric = Callable[[_Totals], FloatArray]


def _create_event_metrics(name: str) -> dict[str, _Metric]:
    return {
        f"precision, {name}": _RatioMetric(name, "detected"),
        f"recall, {name}": _RatioMetric(name, "labelled"),
        f"F1, {name}": _F1Metric(name),
    }


_METRICS: dict[str, _Metric] = {
    **{title: m for name in _COLLAR_SECONDS for title, m in _create_event_metrics(name).items()},
    "recall over 230 ms": _RatioMetric("long detected", "long"),
    "mean start error, ms": lambda totals: 1000 * totals["start error"] / totals["timed match"],
    "mean end error, ms": lambda totals: 1000 * totals["end error"] / totals["timed match"],
    "precision of cuts": _RatioMetric("correct cut", "cut"),
    "recall of cuts": _RatioMetric("correct cut", "labelled"),
    "false cuts an hour": _FalseCutRate(),
    "filler time removed": lambda t: 1 - t["remaining filler seconds"] / t["filler seconds"],
    "words lost": _LostWordCount(),
}


def _bootstrap_totals(items: Sequence[EvaluationItem]) -> _Totals:
    """Return the totals of `items` and of each resample. Equal sets get equal resamples.

    The resampling unit is the group or, if there are too few groups, the minute. With too few
    minutes as well, there are no resamples.
    """
    is_by_group = len({item.group for item in items}) >= _MIN_RESAMPLING_UNIT_COUNT
    unit_indices: dict[tuple[str, int], int] = {}
    sums: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for item_index, item in enumerate(items):
        last_block = len(split_duration(item.duration, _BLOCK_SECONDS)) - 1
        for name, time, increment in _iterate_counts(item):
            block = min(int(time / _BLOCK_SECONDS), last_block)
            unit = (item.group, 0) if is_by_group else (str(item_index), block)
            sums[name][unit_indices.setdefault(unit, len(unit_indices))] += increment
    unit_count = len(unit_indices)
    weights = np.ones((1, unit_count))
    if unit_count >= _MIN_RESAMPLING_UNIT_COUNT:
        probabilities = np.full(unit_count, 1 / unit_count)
        draws = np.random.default_rng(0).multinomial(unit_count, probabilities, _RESAMPLE_COUNT)
        weights = np.vstack([weights, draws])
    totals: _Totals = defaultdict(lambda: np.zeros(len(weights)))
    for name, unit_sums in sums.items():
        totals[name] = weights[:, list(unit_sums)] @ list(unit_sums.values())
    return totals


def _create_estimate(values: FloatArray, count_interval: FloatArray | None = None) -> Estimate:
    """Return `values[0]`, with an interval that covers the resamples' and `count_interval`.

    Identical resamples, as for a system without errors, carry no information on the variance.
    """
    resampled = values[1:][np.isfinite(values[1:])]
    bounds = [] if count_interval is None else count_interval.tolist()
    if len(resampled) and np.ptp(resampled) > 1e-9:
        bounds += np.percentile(resampled, [2.5, 97.5]).tolist()
    return Estimate(float(values[0]), min(bounds, default=np.nan), max(bounds, default=np.nan))


@np.errstate(invalid="ignore", divide="ignore")
def compute_metric_estimates(items: Sequence[EvaluationItem]) -> dict[str, Estimate]:
    """Return each metric of `items`, by title."""
    totals = _bootstrap_totals(items)
    estimates = {}
    for title, metric in _METRICS.items():
        count_interval = None
        if isinstance(metric, _RatioMetric | _F1Metric | _FalseCutRate | _LostWordCount):
            count_interval = metric.compute_count_interval(totals)
        estimates[title] = _create_estimate(metric(totals), count_interval)
    return estimates


@np.errstate(invalid="ignore", divide="ignore")
def compute_metric_differences(
    items: Sequence[EvaluationItem], baseline: Sequence[EvaluationItem]
) -> dict[str, Estimate]:
    """Return each metric of `items` minus that of `baseline`, with a paired interval."""
    totals = _bootstrap_totals(items)
    baseline_totals = _bootstrap_totals(baseline)
    return {
        title: _create_estimate(metric(totals) - metric(baseline_totals))
        for title, metric in _METRICS.items()
    }


def list_errors(items: Sequence[EvaluationItem]) -> list[DetectionError]:
    """Return the errors by severity: false cuts and false finds by score, then misses by duration.

    The last two kinds result from one-to-one matching: a label that shares its detection with
    another is "merged", and a second detection within one label is "split".
    """
    errors = [error for item in items for error in _iterate_errors(item)]

    def get_sort_key(error: DetectionError) -> tuple[int, float]:
        magnitude = error.span.duration if error.kind == "miss" else error.score or 0
        return _ERROR_KINDS.index(error.kind), -magnitude

    return sorted(errors, key=get_sort_key)


def _iterate_errors(item: EvaluationItem) -> Iterator[DetectionError]:
    listed = item.listed_fillers
    pairs = dict(match_events(item.labelled, [filler.span for filler in listed]))
    for index in sorted(set(range(len(listed))) - set(pairs.values())):
        filler = listed[index]
        if any(filler.span.compute_overlap(span) > 0 for span in item.labelled):
            kind = "split"
        else:
            kind = "false cut" if filler.span in item.cut else "false find"
        yield DetectionError(item.name, filler.span, kind, filler.score)
    for index, span in enumerate(item.labelled):
        if index not in pairs:
            score = max(
                (f.score for f in item.detections if f.span.compute_overlap(span) > 0), default=None
            )
            kind = "merged" if (score or 0) >= MIN_LISTED_SCORE else "miss"
            yield DetectionError(item.name, span, kind, score)
