"""Converts cuts and decisions between the times of two files of one event."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.timeline import Span, TimeMap
from fpcore.decisions.log import Decision
from fpcore.filesystem import files
from fpcore.store.lectures import Lecture, LectureFile

CUT_OUTSIDE_MAIN = "cut_outside_main"
_TOLERANCE_SECONDS = 0.1
_MIN_REPORTED_SHIFT_SECONDS = 0.01
type TimeFunction = Callable[[float], float]


def to_file_cut_list(cuts: CutList, file: LectureFile, lecture: Lecture) -> CutList:
    """Return the lecture's `cuts` that fall within `file`, in its times."""
    if file.source == lecture.source:
        return cuts
    return CutList(
        source=files.get_name(file.source),
        fingerprint=file.fingerprint,
        take=file.take.id,
        sound_start=file.take.sound_start,
        duration=file.duration,
        model=cuts.model,
        decisions=cuts.decisions,
        cuts=list(retime_cuts(cuts.cuts, file.sync.to_view_time, file.duration)),
    )


def to_main_cut_list(cuts: CutList, file: LectureFile, lecture: Lecture) -> CutList:
    """Return the `cuts` of `file` in the times of the lecture's main file."""
    cuts = cuts.rebase_to_take(file.take)
    if file.source == lecture.source:
        return cuts
    return CutList(cuts=list(retime_cuts(cuts.cuts, file.sync.to_main_time, lecture.main.duration)))


def describe_start_shifts(cuts: CutList, lecture: Lecture) -> Iterator[Diagnostic]:
    """Yield a note for each view whose start offset is changed by the cuts before it."""
    time_map = TimeMap(cuts.get_spans("cut"), lecture.main.duration)
    for view in lecture.views:
        offset = time_map.map_audio_time(view.sync.offset)
        if view.sync.offset - offset > _MIN_REPORTED_SHIFT_SECONDS:
            cause = (
                f"{view.name} began {view.sync.offset:.2f} s later; "
                f"to play the outputs in step, start its output {offset:.2f} s later"
            )
            yield Diagnostic("view_offset", cause, is_warning=False)


def check_within_main(spans: Iterable[Span], view: LectureFile, main: LectureFile) -> None:
    """Raise for a span, in the times of `view`, that a cut list of `main` would lose."""
    shared = view.sync.to_view_span(Span(0, main.duration)).pad(_TOLERANCE_SECONDS)
    for span in spans:
        if span.intersect(shared) != span:
            raise UnhemError(
                f"{view.name} has a cut at {span.start:.1f} s, where {main.name} wasn't recording",
                "take that cut back, or clean the two with --apart",
                CUT_OUTSIDE_MAIN,
            )


def retime_cuts(cuts: Iterable[Cut], retime: TimeFunction, duration: float) -> Iterator[Cut]:
    """Yield the `cuts` that fall within a file of `duration` seconds."""
    for cut in cuts:
        if times := _retime_fields(cut.span, cut.filler, retime, duration):
            update = {name: time for name, time in times.items() if getattr(cut, name) is not None}
            yield cut.model_copy(update=update)


def retime_entries(
    entries: Iterable[Decision], retime: TimeFunction, duration: float, sound_start: float | None
) -> Iterator[Decision]:
    """Yield `entries` for the log of a file of `duration` seconds, without the cuts outside it."""
    for entry in entries:
        if not entry.is_cut_verdict:
            yield (
                entry if entry.sound_start is not None else replace(entry, sound_start=sound_start)
            )
        elif times := _retime_fields(Span(entry.start, entry.end), entry.filler, retime, duration):
            yield replace(entry, sound_start=sound_start, **times)  # type: ignore[arg-type]


def _retime_fields(
    span: Span, filler: Span, retime: TimeFunction, duration: float
) -> dict[str, float]:
    """Return the new times, or none outside the file. `filler` is an id, and is not clipped."""
    start, end = round(retime(span.start), 3), round(retime(span.end), 3)
    if end <= 0 or start >= duration:
        return {}
    return {
        "start": max(start, 0.0),
        "end": min(end, duration),
        "filler_start": round(retime(filler.start), 3),
        "filler_end": round(retime(filler.end), 3),
    }
