"""The gate's inputs: its settings, and the request to scan one block."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from fpcore.core.timeline import Span

# The names under which fields are hashed. Changing one invalidates the gate's cache.
_STORED_FIELD_NAMES = {
    "difference_threshold": "threshold",
    "difference_scale": "peak_scale",
    "pixel_count_scale": "area_scale",
}


@dataclass(frozen=True)
class GateSettings:
    # In levels. The paper's 40 would miss a yellow highlighter, which is 25 below white.
    difference_threshold: int = 22
    difference_scale: float = 20.0  # sigma_m of eq. 5, lowered with the threshold
    pixel_count_scale: float = 15.0  # sigma_n of eq. 5, for a frame of 768 lines
    block_seconds: float = 120.0
    # Decode non-reference frames even while the video is static.
    every_frame: bool = False

    def to_key_fields(self) -> dict[str, float]:
        """Return every field under the name that it has in the cache key."""
        return {_STORED_FIELD_NAMES.get(name, name): value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class ScanRequest:
    """The spans to scan in one block of one video stream."""

    url: str
    stream_index: int
    duration: float  # of the whole recording
    block: Span
    spans: Sequence[Span]
    moving_spans: Sequence[Span]  # the `spans` around which the video never becomes static
    settings: GateSettings
