import av
import pytest

import fpcore
from tests.helpers.media import write_sync_pattern


@pytest.mark.parametrize(
    ("actual_name", "codecs", "name"),
    [
        ("a.mkv", ("libx264", "libopus"), "a.webm"),
        ("a.mpg", ("mpeg2video", "mp2"), "a.m2v"),
        ("a.ts", ("libx264", "aac"), "a.mp4"),
        ("a.mp4", ("libx264", "aac"), "a.mp3"),
    ],
)
def test_output_keeps_the_source_format_despite_a_wrong_suffix(tmp_path, actual_name, codecs, name):
    source = write_sync_pattern(tmp_path / actual_name, 4, codecs=codecs).rename(tmp_path / name)
    output = fpcore.render(source, [(1.2, 1.8)], source.with_stem("out")).output
    with av.open(str(source)) as original, av.open(output) as rendered:
        assert rendered.format.name == original.format.name
        assert [s.cctx.codec.name for s in rendered.streams] == [
            s.cctx.codec.name for s in original.streams
        ]
