"""The default model's embeddings around a recording's labels, cached for training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from fpcore.core.arrays import FloatArray, find_runs
from fpcore.core.hashing import hash_values
from fpcore.core.labels import FILLERS, OTHER, Label
from fpcore.core.timeline import Span, overlaps_any
from fpcore.detectors.cross_validation import mark_frames
from fpcore.detectors.neural.detector import EMBEDDING_WIDTH, LOGIT_COUNT, NeuralDetector
from fpcore.detectors.neural.sliding_window import STRIDE
from fpcore.detectors.neural.training import EncodedSegment
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features.frames import FRAME_RATE
from fpcore.model_training.train_set import get_annotated_spans
from fpcore.models.registry import Model, load_model_detector
from fpcore.stages.features import Chunk, FeaturesRef, to_frame_features
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, is_valid_parquet, read_table, write_table

_SEGMENT_FRAMES = 1000  # short, so that a single recording can be divided among folds
_BOUNDARY_SEARCH_FRAMES = 200


@dataclass(frozen=True)
class EmbeddingsRef:
    """A reference to the cached embeddings of a labelled recording."""

    features: FeaturesRef
    model: Model  # the default
    labels: Sequence[Label]
    group: str

    @cached_property
    def annotated_spans(self) -> list[Span]:
        return get_annotated_spans(self.labels, self.features.recording.info.duration)

    @cached_property
    def key(self) -> str:
        return hash_values(
            get_stage_version("fillers"), self.model.digest, self.features.key, self.annotated_spans
        )

    def get_chunk_urls(self, store: Store) -> dict[Chunk, str]:
        recording = self.features.recording.fingerprint
        chunks = (
            chunk
            for chunk in self.features.chunks
            if overlaps_any(self.annotated_spans, chunk.core)
        )
        return {c: store.get_cache_url("encoder", recording, self.key, c.number) for c in chunks}

    def load_segments(self, store: Store) -> Iterator[EncodedSegment]:
        for url in self.get_chunk_urls(store).values():
            for row in read_table(url).to_pylist():
                yield from self._split_row(row)

    def _split_row(self, row: dict[str, Any]) -> Iterator[EncodedSegment]:
        energy = np.frombuffer(row["energy"], "<f4")
        logits = np.frombuffer(row["logits"], "<f4").reshape(-1, LOGIT_COUNT)
        embeddings = np.frombuffer(row["encoded"], "<f2").reshape(-1, EMBEDDING_WIDTH)
        fillers = [label.span for label in self.labels if label.kind in FILLERS]
        non_fillers = [label.span for label in self.labels if label.kind == OTHER]
        for low, high in pairwise(_find_segment_boundaries(logits[:, 0], fillers, row["start"])):
            segment_span = Span(low / FRAME_RATE, high / FRAME_RATE).shift(row["start"])
            yield EncodedSegment(
                energy[low:high],
                logits[low:high],
                embeddings[low // STRIDE : high // STRIDE],
                _clip_spans(segment_span, fillers),
                _clip_spans(segment_span, self.annotated_spans),
                self.group,
                _clip_spans(segment_span, non_fillers),
            )


def _clip_spans(segment_span: Span, spans: Sequence[Span]) -> list[Span]:
    return [
        span.intersect(segment_span).shift(-segment_span.start)
        for span in spans
        if span.compute_overlap(segment_span) > 1e-6
    ]


def _find_segment_boundaries(logit: FloatArray, fillers: Sequence[Span], start: float) -> list[int]:
    """Return the frames that divide the segments, away from labelled and detected fillers."""
    risk = np.where(mark_frames(fillers, len(logit), start), np.inf, logit)
    search_starts = range(
        _SEGMENT_FRAMES, len(logit) - 2 * _BOUNDARY_SEARCH_FRAMES, _SEGMENT_FRAMES
    )
    inner = (
        frame + STRIDE * int(risk[frame : frame + _BOUNDARY_SEARCH_FRAMES : STRIDE].argmin())
        for frame in search_starts
    )
    return [0, *inner, len(logit)]


def encode_labelled(
    reference: EmbeddingsRef, context: ExecutionContext
) -> StageResult[EmbeddingsRef]:
    """Cache the embeddings of `reference`, from the cached features and not from its file."""
    store = context.store
    urls = reference.get_chunk_urls(store).items()
    missing = [
        partial(_encode_chunk, url, reference, c, store)
        for c, url in urls
        if not is_valid_parquet(url)
    ]
    context.map_chunks(reference.features.recording.url, "listening", missing)
    return StageResult(reference, cached=not missing)


def _encode_chunk(url: str, reference: EmbeddingsRef, chunk: Chunk, store: Store) -> None:
    """Write a row to `url` for each reference segment in the core of `chunk`."""
    frames = to_frame_features(read_table(reference.features.get_chunk_url(chunk, store)))
    start = chunk.span.start
    frame_count = len(frames.energy_db) // STRIDE * STRIDE
    core = mark_frames([chunk.core], frame_count, start)
    is_requested = core & mark_frames(reference.annotated_spans, frame_count, start)
    detector = cast(NeuralDetector, load_model_detector(reference.model, store))
    logits, embeddings = detector.encode_frames(frames, is_requested)
    is_stored = (embeddings.any(axis=1) | is_requested[::STRIDE]) & core[::STRIDE]
    segment_rows = (
        {
            "start": start + STRIDE * low / FRAME_RATE,
            "energy": frames.energy_db[STRIDE * low : STRIDE * high].astype("<f4").tobytes(),
            "logits": logits[STRIDE * low : STRIDE * high].astype("<f4").tobytes(),
            "encoded": embeddings[low:high].astype("<f2").tobytes(),
        }
        for low, high in find_runs(is_stored)
    )
    write_table(url, build_table(schemas.EMBEDDINGS, segment_rows))
