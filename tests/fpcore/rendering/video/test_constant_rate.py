import pytest

import fpcore
from fpcore.core.arrays import find_runs
from tests.helpers.media import read_frame_levels, write_sync_pattern


def test_exact_mode_skips_no_frame_with_rounded_timestamps(tmp_path):
    source = write_sync_pattern(tmp_path / "a.mkv", 4, codecs=("libx264", "flac"))
    # After this cut each frame is sampled just before its end, which Matroska may round down.
    fpcore.render(
        source, [(0.3, 0.3 + 0.5 / 30 - 0.0002)], output_path := tmp_path / "b.mkv", video="exact"
    )
    assert (read_frame_levels(output_path)[1] > 150).sum() == 4


@pytest.mark.parametrize(
    ("name", "codecs"), [("a.webm", ("libvpx-vp9", "libopus")), ("a.ts", ("libx264", "aac"))]
)
def test_unsupported_partial_reencode_falls_back_to_full_reencode(tmp_path, name, codecs):
    source = write_sync_pattern(tmp_path / name, 10, codecs=codecs)
    outcome = fpcore.render(source, [(2.5, 7.5)], output_path := source.with_stem("out"))
    assert len(find_runs(read_frame_levels(output_path)[1] > 150)) == 5
    assert "re-encoded" in outcome.notes[0]
    assert not list((tmp_path / "store/cache/scratch").rglob("*-*"))
