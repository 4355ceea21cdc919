"""Probes a recording and fingerprints it."""

from dataclasses import asdict, fields, replace
from functools import partial

import numpy as np

from fpcore.core.errors import UnhemError
from fpcore.core.take import Take
from fpcore.core.timeline import Span
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features.channels import estimate_speech_ratio, separate_channels
from fpcore.features.frames import compute_energy_db
from fpcore.filesystem import files
from fpcore.media.audio import read_audio
from fpcore.media.concatenated import plan_remux
from fpcore.media.container import get_format_name, open_media
from fpcore.media.probe import MediaInfo, probe_media
from fpcore.media.recording import Recording
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.fingerprints import find_fingerprint, save_fingerprint
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, try_read_table, write_table

_CONCATENATED_KEY = b"unhem.joined"
_EXCERPT_COUNT = 8
_EXCERPT_SECONDS = 15.0
_MIN_RELATIVE_SPEECH_RATIO = 0.8  # an earlier track wins unless a later has clearly more speech


def ingest_recording(url: str, context: ExecutionContext) -> StageResult[Recording]:
    store = context.store
    if (signature := files.get_source_signature(url)) is None:
        cause = "holds no recordings" if files.exists(url) else "doesn't exist"
        raise UnhemError(f"{url} {cause}; give the path of a recording")
    fingerprint = find_fingerprint(url, signature, store)
    if fingerprint and (recording := load_cached_recording(url, signature, fingerprint, store)):
        return StageResult(recording, cached=True)
    (recording,) = context.map_chunks(
        url, "reading", [partial(_probe_recording, url, signature, store)]
    )
    save_fingerprint(url, signature, recording.fingerprint, store)
    return StageResult(recording, cached=False)


def load_cached_recording(
    url: str, signature: str, fingerprint: str, store: Store
) -> Recording | None:
    """Return the recording from the cache, without accessing `url`."""
    if (table := try_read_table(get_ingest_url(fingerprint, store))) is None:
        return None
    media_url = url
    if _CONCATENATED_KEY in (table.schema.metadata or {}):
        media_url = _get_concatenated_url(url, fingerprint, store)
        if not files.exists(media_url):
            return None
    (row,) = table.to_pylist()
    row |= {name: tuple(row[name]) for name in ("audio_streams", "video_streams")}
    info = MediaInfo(**{field.name: row[field.name] for field in fields(MediaInfo)})
    take = Take(fingerprint)
    return Recording(url, signature, media_url, fingerprint, info, take, row["speech_stream"])


def get_ingest_url(fingerprint: str, store: Store) -> str:
    return store.get_cache_url("ingest", fingerprint, get_stage_version("ingest"))


def _get_concatenated_url(url: str, fingerprint: str, store: Store) -> str:
    """Return a URL with the source's name, which error messages then show."""
    return store.get_cache_directory("joined", fingerprint, files.get_name(url))


def _probe_recording(url: str, signature: str, store: Store) -> Recording:
    def check_unchanged() -> None:
        if files.get_source_signature(url) != signature:
            raise UnhemError(
                f"{files.get_name(url)} is still being written; try again when it is complete"
            )

    with open_media(url) as container:  # first, to reject an invalid file without hashing it
        container_format = get_format_name(container)
    fingerprint = files.hash_file(url)
    check_unchanged()
    if recording := load_cached_recording(url, signature, fingerprint, store):
        return recording
    media_url = url
    if concatenate := plan_remux(url):
        media_url = _get_concatenated_url(url, fingerprint, store)
        with files.atomic_write(media_url) as path:
            concatenate(path)
            check_unchanged()
    info = replace(probe_media(media_url), container=container_format)
    speech_stream = _select_speech_stream(media_url, info)
    check_unchanged()
    row = asdict(info) | {"source": files.to_utf8(url), "speech_stream": speech_stream}
    metadata = {_CONCATENATED_KEY: ""} if concatenate else None
    table = build_table(schemas.RECORDINGS, [row]).replace_schema_metadata(metadata)
    write_table(get_ingest_url(fingerprint, store), table)
    return Recording(url, signature, media_url, fingerprint, info, Take(fingerprint), speech_stream)


def _select_speech_stream(url: str, info: MediaInfo) -> int | None:
    """Return the stream with the most speech. A screen recorder's first is often silent."""
    if len(info.audio_streams) <= 1:
        return next(iter(info.audio_streams), None)
    duration = min(_EXCERPT_SECONDS, info.duration / _EXCERPT_COUNT)
    starts = np.linspace(0, info.duration - duration, _EXCERPT_COUNT).tolist()
    speech_ratios = {}
    for stream in info.audio_streams:
        excerpts = [read_audio(url, stream, Span(start, start + duration)) for start in starts]
        speech_ratios[stream] = estimate_speech_ratio(
            compute_energy_db(separate_channels(np.hstack(excerpts))[0])
        )
    min_ratio = _MIN_RELATIVE_SPEECH_RATIO * max(speech_ratios.values())
    return next(stream for stream, ratio in speech_ratios.items() if ratio >= min_ratio)
