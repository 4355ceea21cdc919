"""Detects content that is visible only within a cut, whose frames must therefore be dropped."""

from collections.abc import Sequence

import cv2

from fpcore.core.arrays import Image
from fpcore.core.timeline import MIN_VISIBLE_SECONDS, Span
from fpcore.media.video import DecodeLevel, LumaFrame, open_video

_MAX_CODING_NOISE_LEVELS = 8  # averaged over 3 by 3 pixels


def find_transient_cuts(url: str, stream_index: int, cuts: Sequence[Span]) -> list[Span]:
    """Return the `cuts` with a frame that differs from the frames both before and after the cut."""
    cv2.setNumThreads(1)  # the caller runs several calls concurrently
    return [cut for cut in cuts if _has_transient_content(url, stream_index, cut)]


def _has_transient_content(url: str, stream_index: int, cut: Span) -> bool:
    before_cut = None
    new_content = None  # the first frame in the cut that differs from `before_cut`
    latest = None
    span = Span(max(0.0, cut.start - 0.001), cut.end + MIN_VISIBLE_SECONDS)
    with open_video(url, stream_index, True, span.start) as reader:
        for frame in reader.read_frames(span, lambda _: DecodeLevel.ALL):
            if not isinstance(frame, LumaFrame) or frame.time >= span.end:
                continue
            latest = frame.luma
            if frame.time < cut.start:
                before_cut = latest
            elif frame.time < cut.end and _is_different(latest, before_cut):
                if new_content is None:
                    new_content = latest
                elif _is_different(latest, new_content):
                    return True
    return new_content is not None and _is_different(new_content, latest)


def _is_different(luma: Image, other: Image | None) -> bool:
    if other is None:
        return True
    return bool(cv2.blur(cv2.absdiff(luma, other), (3, 3)).max() > _MAX_CODING_NOISE_LEVELS)
