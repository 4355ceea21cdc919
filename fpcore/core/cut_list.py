"""The cut list, format 1. docs/cut-lists.md describes each field."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fpcore.core.hashing import hash_values
from fpcore.core.labels import FILLERS
from fpcore.core.take import Take
from fpcore.core.timeline import Span, merge_spans

MAX_CUT_COUNT = 100_000
MAX_CUT_EXTENSION_SECONDS = 0.11  # seconds by which a filler's cut may extend beyond the filler
MAX_ADDED_FILLER_SECONDS = 2.5  # a longer added cut is a redaction, whatever its label
LIST_SUFFIX = ".cuts.json"
PAUSE = "pause"  # the label of a cut that shortens a silence
Action = Literal["cut", "mute", "keep"]
CutKind = Literal["filler", "pause", "redaction"]


class Cut(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    start: float = Field(ge=0)
    end: float
    filler_start: float | None = None
    filler_end: float | None = None
    label: str | None = None
    score: float | None = None
    word_probability: float | None = None  # that cutting the whole filler loses a word
    action: Annotated[Action, BeforeValidator(lambda text: str(text).strip().lower())] = "cut"
    reason: str | None = None
    reviewed: bool | None = None
    origin: str | None = None  # model, page or list
    redaction: bool | None = None  # True overrides the kind that `label` and `score` imply

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelt_action(cls, values: object) -> object:
        # Unknown fields are allowed, but an ignored "keep" would become a cut.
        if isinstance(values, dict) and "action" not in values:
            for name, value in values.items():
                if str(value).lower() in get_args(Action):
                    raise ValueError(f'{name!r} should be spelt "action"')
        return values

    @model_validator(mode="after")
    def _check_time_order(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"it ends at {self.end}, before its start at {self.start}")
        return self

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)

    @property
    def filler(self) -> Span:
        """The detected event, or the whole cut if the list gives none. It identifies the cut."""
        if self.filler_start is None or self.filler_end is None:
            return self.span
        return Span(self.filler_start, self.filler_end)

    def shift(self, seconds: float) -> Cut:
        """Return the cut shifted by `seconds`."""
        times = self.model_dump(include={"start", "end", "filler_start", "filler_end"})
        shifted_times = {
            name: max(0.0, round(time + seconds, 3))
            for name, time in times.items()
            if time is not None
        }
        return self.model_copy(update=shifted_times)

    @property
    def kind(self) -> CutKind:
        """A cut that a person added is a redaction unless it has a filler's label."""
        if self.redaction:
            return "redaction"
        if self.score is not None:
            return "pause" if self.label == PAUSE else "filler"
        has_filler_label = (self.label or "").strip().lower() in (*FILLERS, "filler")
        is_short = self.span.duration <= MAX_ADDED_FILLER_SECONDS
        return "filler" if has_filler_label and is_short else "redaction"

    @property
    def is_redaction(self) -> bool:
        return self.action != "keep" and self.kind == "redaction"

    @property
    def is_automatic(self) -> bool:
        """False if a person added the cut, decided on it, or overrode a reason to keep it."""
        return self.score is not None and not (self.redaction or self.reason or self.reviewed)


class CutList(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    source: str | None = None
    fingerprint: str | None = None
    take: str | None = None
    sound_start: float | None = None
    duration: float | None = None
    model: str | None = None
    writing: float | None = None  # seconds in which the gate detected handwriting
    watched: float | None = None  # seconds that the gate scanned
    decisions: int | None = None  # number of entries in the decision log
    cuts: list[Cut] = Field(max_length=MAX_CUT_COUNT)

    def get_spans(self, action: Action) -> list[Span]:
        return [cut.span for cut in self.cuts if cut.action == action]

    @property
    def redactions(self) -> list[Span]:
        return merge_spans(cut.span for cut in self.cuts if cut.is_redaction)

    def shift(self, seconds: float) -> CutList:
        if not seconds:
            return self
        return self.model_copy(update={"cuts": [cut.shift(seconds) for cut in self.cuts]})

    def rebase_to_take(self, take: Take) -> CutList:
        """Return the list in the times of another file that contains the same `take`."""
        shifted = self.shift(take.shift_from(self.sound_start))
        return shifted.model_copy(update={"take": take.id, "sound_start": take.sound_start})

    def convert_to_mutes(self, mute_redactions: bool = False) -> CutList:
        """Return the list with mutes for cuts. A muted redaction would keep its video frames."""
        cuts = [
            cut.model_copy(update={"action": "mute"})
            if cut.action == "cut" and (mute_redactions or not cut.is_redaction)
            else cut
            for cut in self.cuts
        ]
        return self.model_copy(update={"cuts": cuts})

    @property
    def edits_key(self) -> str:
        """The hash of the cut and muted spans. Approvals store it, so its input is frozen."""
        return hash_values(
            *(
                [{"start": span.start, "end": span.end} for span in sorted(self.get_spans(action))]
                for action in ("cut", "mute")
            )
        )
