"""Copies cached results into the tables that data scientists read."""

from fpcore.core.cut_list import CutList
from fpcore.formats.cut_list_file import compute_checksum
from fpcore.media.recording import Recording
from fpcore.stages.classify import DetectionsRef
from fpcore.stages.features import FeaturesRef
from fpcore.stages.gate import load_scanned_frames
from fpcore.stages.ingest import get_ingest_url
from fpcore.store import schemas
from fpcore.store.artifacts import ARTIFACTS, get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, read_table
from fpcore.store.tables import replace_rows


def publish_recording(recording: Recording, store: Store) -> None:
    """Write the recording's row, and the video frames that the gate has scanned."""
    fingerprint = recording.fingerprint
    tables = map(read_table, [get_ingest_url(fingerprint, store)])  # read only if they are needed
    replace_rows("recordings", fingerprint, get_stage_version("ingest"), tables, store)
    key, frames = load_scanned_frames(recording, store)
    if len(frames):
        replace_rows("video_frames", fingerprint, key, [frames], store)


def publish_features(features: FeaturesRef, store: Store) -> None:
    publish_recording(features.recording, store)
    if table := ARTIFACTS[features.frontend].table:
        fingerprint = features.recording.fingerprint
        replace_rows(table, fingerprint, features.key, features.iter_core_tables(store), store)


def publish_detections(detections: DetectionsRef, plan: CutList, store: Store) -> None:
    fingerprint = detections.features.recording.fingerprint
    publish_features(detections.features, store)
    key = f"{detections.key}.{detections.model.label}"
    replace_rows("fillers", fingerprint, key, map(detections.create_table, [store]), store)
    table = build_table(
        schemas.CUTS, (cut.model_dump() | {"model": plan.model} for cut in plan.cuts)
    )
    replace_rows("cuts", fingerprint, compute_checksum(plan), [table], store)
