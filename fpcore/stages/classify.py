"""The stage that runs a detector on a recording's features."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from fpcore.core.hashing import hash_values
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.models.registry import Model, load_model_detector
from fpcore.stages.features import Chunk, FeaturesRef, to_frame_features
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, read_table

_MIN_STORED_SCORE = 0.02  # unlikely candidates are stored too, for precision-recall curves


@dataclass(frozen=True)
class DetectionsRef:
    """A reference to the cached detections of `model` in `features`."""

    features: FeaturesRef
    model: Model

    @property
    def key(self) -> str:
        return hash_values(get_stage_version("fillers"), self.model.key, self.features.key)

    def get_chunk_url(self, chunk: Chunk, store: Store) -> str:
        return store.get_cache_url(
            "fillers", self.features.recording.fingerprint, self.key, chunk.number
        )

    def load(self, store: Store, min_score: float = _MIN_STORED_SCORE) -> list[Filler]:
        """Return the detections in order. Of two from adjacent chunks, the higher score wins."""
        fillers: list[Filler] = []
        tables = (read_table(self.get_chunk_url(chunk, store)) for chunk in self.features.chunks)
        for filler in sorted(_parse_row(row) for table in tables for row in table.to_pylist()):
            if not fillers or fillers[-1].span.compute_overlap(filler.span) <= 0:
                fillers.append(filler)
            elif filler.score > fillers[-1].score:
                fillers[-1] = filler
        return [filler for filler in fillers if filler.score >= min_score]

    def create_table(self, store: Store) -> pa.Table:
        model_column = {"model": self.model.label}
        return build_table(
            schemas.FILLERS, (_to_row(f, 0.0) | model_column for f in self.load(store))
        )


def classify_audio(
    features: FeaturesRef, model: Model, context: ExecutionContext
) -> StageResult[DetectionsRef]:
    store = context.store
    detections = DetectionsRef(features, model)
    calls = {
        detections.get_chunk_url(chunk, store): partial(_classify_chunk, detections, chunk, store)
        for chunk in features.chunks
    }
    return StageResult(detections, context.compute_missing(features.recording, "fillers", calls))


def _classify_chunk(detections: DetectionsRef, chunk: Chunk, store: Store) -> pa.Table:
    offset = chunk.span.start
    frames = to_frame_features(read_table(detections.features.get_chunk_url(chunk, store)))
    chunk_rows = (
        _to_row(filler, offset)
        for filler in load_model_detector(detections.model, store).detect_fillers(frames)
        if filler.score >= _MIN_STORED_SCORE
        and filler.span.shift(offset).compute_overlap(chunk.core) > 0
    )
    return build_table(schemas.CANDIDATES, chunk_rows)


def _parse_row(row: dict[str, Any]) -> Filler:
    span = Span(row["start"], row["end"])
    return Filler(span, row["label"], row["score"], row["word_probability"])


def _to_row(filler: Filler, offset: float) -> dict[str, Any]:
    return {
        "start": round(filler.span.start + offset, 2),
        "end": round(filler.span.end + offset, 2),
        "label": filler.label,
        "score": filler.score,
        "word_probability": filler.word_probability,
    }
