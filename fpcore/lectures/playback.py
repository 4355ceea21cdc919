"""The audio, video and waveform that the review page shows of a lecture."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fpcore.core.errors import UnhemError
from fpcore.core.timeline import Span, merge_spans
from fpcore.execution.context import ExecutionContext
from fpcore.features.channels import separate_channels
from fpcore.filesystem import files
from fpcore.gate.activity import find_writing_spans
from fpcore.lectures.review_service import create_replaced_error
from fpcore.media.audio import read_audio
from fpcore.media.recording import Recording
from fpcore.models.registry import find_model
from fpcore.stages.features import create_features_ref, extract_features
from fpcore.stages.gate import GateQuery, load_scanned_frames, scan_video_spans
from fpcore.stages.ingest import ingest_recording
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile
from fpcore.store.manifests import load_manifest
from fpcore.store.parquet import is_valid_parquet, read_table

SAMPLE_RATE_HZ = 32_000
_MAX_WRITING_GAP_SECONDS = 0.3


@dataclass(frozen=True)
class LecturePlayback:
    lecture: Lecture
    context: ExecutionContext

    def get_file(self, index: int) -> LectureFile:
        """Return the main file for `index` 0, and else a view."""
        if index >= len(self.lecture.files):
            raise UnhemError("the lecture's files have changed since it was opened; reload it")
        return self.lecture.files[index]

    def load_recording(self, index: int) -> Recording:
        file, options = self.get_file(index), self.lecture.options
        recording = ingest_recording(file.source, self.context).value
        if recording.fingerprint != file.fingerprint:
            raise create_replaced_error()
        return recording if index else recording.select_audio(options.track, options.channel)

    def list_videos(self) -> Iterator[tuple[int, LectureFile, Recording]]:
        for index, file in enumerate(self.lecture.files):
            with suppress(UnhemError):  # a deleted view does not hide the others
                if (recording := self.load_recording(index)).info.video_streams:
                    yield index, file, recording

    def list_writing_spans(self, scan_span: Span | None = None) -> list[Span]:
        """Return the handwriting that the gate has detected, after it has scanned `scan_span`."""
        spans: list[Span] = []
        for _, file, recording in self.list_videos():
            if scan_span and self.lecture.options.gate:
                file_span = file.sync.to_view_span(scan_span).intersect(Span(0, file.duration))
                if file_span.duration > 0:
                    scan_video_spans(recording, [file_span], self.context, query=GateQuery.WRITING)
            _, frames = load_scanned_frames(recording, self.context.store)
            file_spans = find_writing_spans(frames["time"].to_numpy(), frames["writing"].to_numpy())
            spans += map(file.sync.to_main_span, file_spans)
        return merge_spans(spans, _MAX_WRITING_GAP_SECONDS)

    def load_envelope(self) -> bytes:
        store, recording = self.context.store, self.load_recording(0)
        frontend = find_model(self.lecture.options.model, store).frontend
        if not is_valid_parquet(
            url := create_features_ref(recording, frontend).get_envelope_url(store)
        ):
            extract_features(recording, frontend, self.context)
        return bytes(read_table(url)["level"].to_numpy().tobytes())

    def decode_speech(self, span: Span) -> bytes:
        """Return the speaker's track as 16-bit samples, since a browser may lack its codec."""
        recording = self.load_recording(0)
        channels = read_audio(
            recording.media_url, recording.speech_stream or 0, span, SAMPLE_RATE_HZ
        )
        channel = recording.speech_channel
        speech = separate_channels(channels)[0] if channel is None else channels[channel]
        # The mix has an arbitrary polarity, but adjacent segments must agree.
        if speech @ channels[np.abs(channels).sum(axis=1).argmax()] < 0:
            speech = -speech
        return np.round(np.clip(speech, -1, 1) * 32767).astype("<i2").tobytes()


def list_rendered_outputs(lecture: Lecture, store: Store) -> set[str]:
    """Return the outputs that are unmodified, and were made from the lecture's present files."""
    expected = {(file.output, file.fingerprint) for file in lecture.files}
    return {
        entry.url
        for entry in load_manifest(lecture.id, store).files
        if (entry.url, entry.fingerprint) in expected
        and entry.signature == files.get_stat_signature(entry.url)
    }
