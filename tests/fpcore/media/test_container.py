import pytest

import fpcore
from tests.helpers.media import write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import synthesize_tones


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nreal.mp4\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile real.mp4\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_playlist_is_rejected_without_opening_its_entries(tmp_path, text, name):
    (tmp_path / "real.mp4").write_bytes(EXAMPLE_PATH.read_bytes())
    (tmp_path / name).write_text(text)
    with pytest.raises(fpcore.UnhemError, match="is not a recording"):
        fpcore.detect(tmp_path / name)


def test_quotes_and_wildcards_in_file_names_are_literal(tmp_path):
    source = write_tracks(tmp_path / "a.m4a", synthesize_tones(1)).rename(
        tmp_path / 'it\'s "[1]*?" %03d.M4A'
    )
    assert fpcore.clean(source, tmp_path / "o[u]t*").output.endswith(f"o[u]t*/{source.name}")
    assert fpcore.clean(source, tmp_path / "o[u]t*").cached
