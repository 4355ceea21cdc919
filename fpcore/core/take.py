"""A take is the audio that a lecture's file contains. Decisions belong to a take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Take:
    id: str  # hash of the audio packets, which a retag or a remux does not change
    sound_start: float | None = None  # time of the first audio packet; a remux can shift it

    def shift_from(self, sound_start: float | None) -> float:
        """Return the seconds to add to the times of a file whose audio starts at `sound_start`."""
        if sound_start is None or self.sound_start is None:
            return 0.0
        return round(self.sound_start - sound_start, 3)
