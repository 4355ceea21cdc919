"""Audio features, with a Parquet file for each chunk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from fpcore.core.arrays import FloatArray
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.timeline import Span, split_duration
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features.channels import SeparatedSpeech, extract_speech
from fpcore.features.frames import (
    FRAME_RATE,
    HOP_SAMPLES,
    SILENCE_DB,
    FrameFeatures,
    compute_energy_db,
    estimate_speech_level_db,
)
from fpcore.features.frontends import FRONTENDS
from fpcore.features.spectrum import MEL_BAND_COUNT
from fpcore.media.audio import read_audio
from fpcore.media.recording import Recording
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import is_valid_parquet, read_table, write_table

CHUNK_SECONDS = 240.0
# Each file also holds this much of its neighbours, so that a filler at a chunk boundary is
# complete and has its context.
OVERLAP_SECONDS = 4.0
_SCHEMAS = {"cepstral": schemas.AUDIO_FRAMES, "mel": schemas.MEL_FRAMES, "prosody": schemas.PROSODY}
_SHARED_COLUMN_COUNT = 3  # time, energy and other_sound precede the front end's columns
_ENVELOPE_HEADROOM_DB = 5
_MIN_ENVELOPE_REFERENCE_DB = -60


@dataclass(frozen=True)
class Chunk:
    """One chunk of a recording's audio. The field names are hashed into cache keys."""

    core: Span
    span: Span  # `core` with the overlap
    number: int


@dataclass(frozen=True)
class FeaturesRef:
    """A reference to the cached features of `recording`, which may not be computed yet."""

    recording: Recording
    frontend: str
    chunks: tuple[Chunk, ...]

    @cached_property
    def key(self) -> str:
        selection = self.recording.speech_stream, self.recording.speech_channel
        return hash_values(
            get_stage_version("features"),
            self.frontend,
            self.recording.fingerprint,
            selection,
            self.chunks,
        )

    def get_chunk_url(self, chunk: Chunk, store: Store) -> str:
        return store.get_cache_url(
            self.frontend, self.recording.fingerprint, self.key, chunk.number
        )

    def get_envelope_url(self, store: Store) -> str:
        """Return the URL of the waveform envelope, which is cached for the review page."""
        return store.get_cache_url("outline", self.recording.fingerprint, self.key)

    def iter_core_tables(
        self, store: Store, columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the rows of each chunk without the overlap."""
        for chunk in self.chunks:
            first_row = round((chunk.core.start - chunk.span.start) * FRAME_RATE)
            table = read_table(self.get_chunk_url(chunk, store), columns)
            yield table.slice(first_row, round(chunk.core.duration * FRAME_RATE))


def create_features_ref(recording: Recording, frontend: str) -> FeaturesRef:
    """Return a reference to the `frontend` features of `recording`, without computing them."""
    full_span = Span(0.0, recording.info.duration)
    audio_chunks = tuple(
        Chunk(core, core.pad(OVERLAP_SECONDS).intersect(full_span), index)
        for index, core in enumerate(split_duration(full_span.end, CHUNK_SECONDS))
    )
    return FeaturesRef(recording, frontend, audio_chunks)


def extract_features(
    recording: Recording, frontend: str, context: ExecutionContext
) -> StageResult[FeaturesRef]:
    """Compute the `frontend` features and the waveform envelope, unless they are cached."""
    features = create_features_ref(recording, frontend)
    is_cached = extract_chunks(features, features.chunks, context)
    envelope_url = features.get_envelope_url(context.store)
    if not is_valid_parquet(envelope_url):
        write_table(envelope_url, _compute_waveform_envelope(features, context.store))
    return StageResult(features, is_cached)


def extract_chunks(
    features: FeaturesRef, audio_chunks: Sequence[Chunk], context: ExecutionContext
) -> bool:
    """Compute the `audio_chunks` that the store lacks, and return whether all were cached."""
    compute = partial(_compute_chunk_table, features.recording, features.frontend)
    calls = {
        features.get_chunk_url(chunk, context.store): partial(compute, chunk.span)
        for chunk in audio_chunks
    }
    return context.compute_missing(features.recording, "sound", calls)


def load_mel(features: FeaturesRef, span: Span, store: Store) -> FloatArray:
    """Load the mel `features` of `span` as (frames, bands) in dB, silent outside the recording."""
    start_frame, end_frame = round(span.start * FRAME_RATE), round(span.end * FRAME_RATE)
    mel = np.full((end_frame - start_frame, MEL_BAND_COUNT), SILENCE_DB, np.float32)
    overlapping = [chunk for chunk in features.chunks if chunk.core.compute_overlap(span) > 0]
    containing = [chunk for chunk in overlapping if span.intersect(chunk.span) == span]
    for chunk in containing[:1] or overlapping:
        values = to_frame_features(read_table(features.get_chunk_url(chunk, store))).values
        offset = round(chunk.span.start * FRAME_RATE)
        low, high = max(start_frame, offset), min(end_frame, offset + len(values))
        if low < high:
            mel[low - start_frame : high - start_frame] = values[low - offset : high - offset]
    return mel


def _compute_waveform_envelope(features: FeaturesRef, store: Store) -> pa.Table:
    """Return the peak level of each 20 ms, from 0 to 255."""
    tables = features.iter_core_tables(store, ["energy"])
    levels_db = np.concatenate([table["energy"].to_numpy() for table in tables])
    peak_db = levels_db[: len(levels_db) // 2 * 2].reshape(-1, 2).max(axis=1)
    reference_db = max(estimate_speech_level_db(levels_db), _MIN_ENVELOPE_REFERENCE_DB)
    # The square root of the amplitude, so that a quiet "um" is still visible.
    heights = 10 ** ((peak_db - reference_db - _ENVELOPE_HEADROOM_DB) / 40)
    return pa.table([np.round(255 * np.minimum(heights, 1)).astype(np.uint8)], schemas.ENVELOPE)


def to_frame_features(table: pa.Table) -> FrameFeatures:
    """Convert a feature `table` to the arrays that a detector reads."""
    values = np.array([column.to_numpy() for column in table.columns[_SHARED_COLUMN_COUNT:]])
    return FrameFeatures(table["energy"].to_numpy(), np.ascontiguousarray(values.T, np.float32))


def read_tracks(recording: Recording, span: Span) -> list[FloatArray]:
    """Decode `span` of each audio track as (channels, samples), the speech track first."""
    streams = recording.info.audio_streams
    ordered_streams = sorted(streams, key=lambda stream: stream != recording.speech_stream)
    return [read_audio(recording.media_url, stream, span) for stream in ordered_streams]


def read_speech(recording: Recording, span: Span) -> SeparatedSpeech:
    """Decode the speaker's signal in `span`, and mark the frames with other audio."""
    if recording.speech_stream is None:
        raise UnhemError(f"{recording.name} has no audio track; pass the file with the microphone")
    channels, *other_tracks = read_tracks(recording, span)
    channel_number = (recording.speech_channel or 0) + 1
    if channel_number > len(channels):
        raise UnhemError(f"{recording.name} has no channel {channel_number}, only {len(channels)}")
    return extract_speech(channels, recording.speech_channel, other_tracks)


def extend_to_one_frame(span: Span) -> Span:
    return Span(span.start, max(span.end, span.start + 1 / FRAME_RATE))


def _compute_chunk_table(recording: Recording, frontend: str, span: Span) -> pa.Table:
    speech = read_speech(recording, extend_to_one_frame(span))
    schema = _SCHEMAS[frontend]
    frame_indexes = round(span.start * FRAME_RATE) + np.arange(len(speech.samples) // HOP_SAMPLES)
    shared_columns = [
        frame_indexes / FRAME_RATE,
        compute_energy_db(speech.samples),
        speech.has_other_audio,
    ]
    dtype = schema.field(_SHARED_COLUMN_COUNT).type.to_pandas_dtype()
    feature_columns = np.ascontiguousarray(FRONTENDS[frontend](speech.samples).astype(dtype).T)
    return pa.Table.from_arrays([*shared_columns, *feature_columns], schema=schema)
