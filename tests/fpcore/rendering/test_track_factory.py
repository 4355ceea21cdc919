import fpcore
from tests.helpers.media import remux_with_new_title, write_tracks
from tests.helpers.signals import synthesize_tones


def test_empty_mpegts_stream_is_omitted_with_a_warning(tmp_path):
    two_tracks = write_tracks(tmp_path / "a.m4a", synthesize_tones(3), synthesize_tones(3))
    data = remux_with_new_title(two_tracks, tmp_path / "a.ts").read_bytes()
    packets = (data[i : i + 188] for i in range(0, len(data), 188))
    second_track_ids = (b"\1\1", b"A\1")  # PID 0x101, with and without the unit start flag
    source = tmp_path / "b.ts"
    source.write_bytes(
        b"".join(packet for packet in packets if packet[1:3] not in second_track_ids)
    )
    assert fpcore.clean(source, tmp_path / "out").notes == (
        "stream 1 (audio) is empty, and was omitted",
    )
