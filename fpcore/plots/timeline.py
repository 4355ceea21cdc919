"""A lecture's timeline as SVG. Matplotlib would take longer than cleaning a short lecture."""

from collections.abc import Sequence

from fpcore.core.cut_list import PAUSE, CutList
from fpcore.core.timeline import Span, merge_spans

_TRACK_WIDTH_PIXELS = 490
_LABEL_WIDTH_PIXELS = 64
_ROW_HEIGHT_PIXELS = 26
_TICK_COUNT = 5


def render_timeline_svg(cut_list: CutList, writing: Sequence[Span], duration: float) -> str:
    """Return an SVG with a row each for the fillers, `writing` and cuts of `duration` seconds."""
    pixels_per_second = _TRACK_WIDTH_PIXELS / max(duration, 1e-3)
    rows = [
        ("Fillers", "#d97706", [cut.filler for cut in cut_list.cuts if cut.label != PAUSE]),
        ("Writing", "#2563eb", writing),
        ("Cuts", "#dc2626", cut_list.get_spans("cut") + cut_list.get_spans("mute")),
    ]
    elements = ['<rect width="100%" height="100%" rx="4" fill="#fff"/>']
    for index, (title, colour, spans) in enumerate(rows):
        top = 8 + index * _ROW_HEIGHT_PIXELS
        path = ""
        for span in merge_spans(spans, 1 / pixels_per_second):
            left = _LABEL_WIDTH_PIXELS + span.start * pixels_per_second
            width = max(1.5, span.duration * pixels_per_second)
            path += f"M{left:.0f} {top}h{width:.1f}v18H{left:.0f}z"
        elements.append(
            f'<text x="8" y="{top + 14}">{title}</text>'
            f'<rect x="{_LABEL_WIDTH_PIXELS}" y="{top}" width="{_TRACK_WIDTH_PIXELS}" '
            'height="18" fill="#f1f5f9"/>'
            f'<path d="{path}" fill="{colour}"/>'
        )
    rows_height = len(rows) * _ROW_HEIGHT_PIXELS
    for index in range(_TICK_COUNT):
        fraction = index / (_TICK_COUNT - 1)
        x = _LABEL_WIDTH_PIXELS + fraction * _TRACK_WIDTH_PIXELS
        minutes, seconds = divmod(round(duration * fraction), 60)
        elements.append(
            f'<text x="{x:.0f}" y="{rows_height + 18}" text-anchor="middle">'
            f"{minutes}:{seconds:02}</text>"
        )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" '
        f'width="{_LABEL_WIDTH_PIXELS + _TRACK_WIDTH_PIXELS + 24}" height="{rows_height + 26}" '
        f'font-family="sans-serif" font-size="13">{"".join(elements)}</svg>'
    )
