from fractions import Fraction

import av
import pytest

import fpcore
from fpcore.core.timeline import Span, TimeMap
from fpcore.rendering import recording
from fpcore.rendering.auxiliary_streams import CopiedTrack, copy_chapters
from tests.helpers.media import read_packets, write_sync_pattern

SRT = "1\n00:00:01,000 --> 00:00:02,000\nfirst\n\n2\n00:00:06,000 --> 00:00:07,000\nsecond\n"


def write_all_stream_types(tmp_path, name, subtitles=SRT):
    plain = write_sync_pattern(tmp_path / "plain.mp4", 10)
    (cues := tmp_path / "cues.srt").write_text(subtitles)
    with (
        av.open(str(plain)) as source,
        av.open(str(cues)) as text,
        av.open(str(tmp_path / name), "w") as out,
    ):
        inputs = [(source, 0), (source, 1), (source, 0)] + [(text, 0)] * name.endswith("mkv")
        streams = [out.add_stream_from_template(c.streams[i], opaque=True) for c, i in inputs]
        streams[0].set_display_rotation(90)
        streams[1].metadata["language"] = "ell"
        out.metadata["title"] = "Φυσική"
        out.set_chapters(
            [
                {
                    "id": i,
                    "start": 5 * i,
                    "end": 5 * i + 5,
                    "time_base": Fraction(1),
                    "metadata": {"title": f"Part {i}"},
                }
                for i in (0, 1)
            ]
        )
        for (container, index), stream in zip(inputs, streams, strict=True):
            with av.open(container.name) as reopened:
                for packet in reopened.demux(reopened.streams[index]):
                    if packet.size:
                        packet.stream = stream
                        out.mux(packet)
    return tmp_path / name


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("video", ["retime", "exact"])
def test_render_preserves_streams_chapters_tags_and_rotation(tmp_path, name, video):
    source = write_all_stream_types(tmp_path, name)
    outcome = fpcore.render(source, [(3.2, 3.8)], out := source.with_stem("out"), video=video)
    assert outcome.notes == ()
    with av.open(str(out)) as container:
        assert len(container.streams.video) == 2
        assert container.metadata["title"] == "Φυσική"
        assert container.streams.audio[0].language == "ell"
        starts = [chapter["start"] * chapter["time_base"] for chapter in container.chapters()]
        assert list(map(float, starts)) == pytest.approx([0, 4.4], abs=0.03)
        assert next(container.decode(video=0)).rotation == 90
    if name == "a.mkv":
        with av.open(str(out)) as container:
            times = [float(p.pts * p.time_base) for p in container.demux(subtitles=0) if p.size]
        assert times[1] - times[0] == pytest.approx(4.4, abs=0.03)
        assert read_packets(out, "subtitles") == [b"first", b"second"]


def test_stream_that_the_output_format_cannot_hold_is_reported(tmp_path):
    outcome = fpcore.render(
        write_all_stream_types(tmp_path, "a.mkv"), [(1, 2)], tmp_path / "out.m4a"
    )
    assert outcome.notes[0] == "stream 0 (video) could not be carried over"
    assert len(outcome.notes) == 3


@pytest.mark.parametrize("lost", [range(300_000, 999_999), range(200_000, 300_000)])
def test_output_with_missing_audio_packets_is_not_published(tmp_path, monkeypatch, lost):
    add_track = recording.TrackFactory.create_track

    def add_lossy_track(self, stream):
        track = add_track(self, stream)
        if stream.type == "audio":
            feed = track.process_packet
            track.process_packet = lambda packet: () if packet.pts in lost else feed(packet)
        return track

    monkeypatch.setattr(recording.TrackFactory, "create_track", add_lossy_track)
    with pytest.raises(fpcore.UnhemError, match=r"s of audio where 9\.\d s are due"):
        fpcore.render(
            write_sync_pattern(tmp_path / "a.mp4", 10), [(1.2, 1.8)], tmp_path / "out/a.mp4"
        )
    assert not list((tmp_path / "out").iterdir())


def test_sidecar_captions_are_written_next_to_the_output(tmp_path):
    source = write_sync_pattern(tmp_path / "a.mp4", 10)
    for name, text in {
        "a.srt": SRT,
        "a.el.SRT": SRT,
        "a.de.vtt": "nonsense",
        "a2.srt": SRT,
    }.items():
        (tmp_path / name).write_text(text)
    outcome = fpcore.render(source, [(3, 4)], out := tmp_path / "out/b.mp4")
    assert sorted(path.name for path in out.parent.iterdir()) == ["b.el.SRT", "b.mp4", "b.srt"]
    assert out.with_suffix(".srt").read_text() == SRT.replace("06,", "05,").replace("07,", "06,")
    assert [note.split(" could not be")[0] for note in outcome.notes] == ["a2.srt", "a.de.vtt"]

    out.with_suffix(".srt").write_text("corrected by a person")
    assert fpcore.render(source, [(3, 5)], out).warnings[-1].code == "stale_captions"
    assert out.with_suffix(".srt").read_text() == "corrected by a person"
    assert "never written to" in fpcore.render(source, [(3, 5)], tmp_path / "a.mkv").notes[-1]
    assert (tmp_path / "a.srt").read_text() == SRT


def test_redaction_removes_its_words_from_embedded_and_sidecar_captions(tmp_path):
    (source := write_all_stream_types(tmp_path, "a.mkv")).with_suffix(".srt").write_text(SRT)
    outcome = fpcore.render(source, [(6.2, 6.4)], out := tmp_path / "out/a.mkv")
    assert read_packets(out, "subtitles") == [b"first"]
    assert "second" not in out.with_suffix(".srt").read_text()
    assert "a.srt loses the cues at 0:06.0-0:07.0" in outcome.notes[-1]


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
@pytest.mark.parametrize("flags", ["+use_metadata_tags", "+use_metadata_tags+faststart"])
def test_mp4_keeps_its_index_its_track_names_and_all_its_tags(tmp_path, name, flags):
    tags = {"title": "Optics", "com.example.room": "B12", "timecode": "01:00:00:00"}
    with (
        av.open(str(write_sync_pattern(tmp_path / "plain.mp4", 4))) as plain,
        av.open(str(source := tmp_path / name), "w", options={"movflags": flags}) as output,
    ):
        output.metadata.update(tags)
        streams = [output.add_stream_from_template(stream) for stream in plain.streams]
        streams[0].cctx.framerate, streams[1].metadata["title"] = 30, "Lapel"
        for packet in plain.demux():
            if packet.size:
                packet.stream = streams[packet.stream_index]
                output.mux(packet)
    out = source.with_stem("out")
    assert fpcore.render(source, [(1.2, 1.8)], out).notes == ()
    data = out.read_bytes()
    assert (data.index(b"moov") < data.index(b"mdat")) == ("faststart" in flags)
    with av.open(str(out)) as container:
        assert container.metadata.items() >= tags.items()
        assert container.streams.audio[0].metadata["name"] == "Lapel"
        assert container.streams.data[0].metadata["timecode"] == tags["timecode"]


def test_embedded_rolling_captions_do_not_repeat_a_redacted_line(tmp_path):
    texts = ["one", "one\nSECRET", "SECRET\ntwo", "two\nthree"]
    subtitles = "".join(
        f"{i + 1}\n00:00:0{2 * i},000 --> 00:00:0{2 * i + 2},000\n{text}\n\n"
        for i, text in enumerate(texts)
    )
    source = write_all_stream_types(tmp_path, "a.mkv", subtitles)
    fpcore.render(source, [(2.5, 3.5)], out := tmp_path / "out/a.mkv")
    assert [packet.split() for packet in read_packets(out, "subtitles")] == [
        [b"one"],
        [b"two", b"three"],
    ]


@pytest.mark.parametrize(
    ("redaction", "expected"),
    [(Span(0.5, 1.5), [b"second"]), (Span(3, 4), [b"second"]), (Span(8, 9), [b"first"])],
)
def test_subtitle_without_a_duration_is_dropped_if_displayed_in_a_redaction(
    tmp_path, redaction, expected
):
    (path := tmp_path / "a.srt").write_text(SRT)
    with av.open(str(path)) as source, av.open(str(tmp_path / "out.mkv"), "w") as output:
        track = CopiedTrack(source.streams[0], output, TimeMap([redaction], 10), 0, [redaction])
        copied = []
        for packet in source.demux():
            if packet.size:
                packet.duration = 0
                copied += track.process_packet(packet)
        assert [bytes(packet) for packet in [*copied, *track.flush()]] == expected


@pytest.mark.parametrize(
    ("cuts", "redactions", "expected"),
    [
        ([Span(5.01, 9.99)], [], ["Part 0"]),  # as rounding to audio packets leaves a cut
        ([], [Span(4, 10)], ["Part 0"]),
        ([Span(0, 2)], [Span(2, 5)], ["Part 1"]),
        ([], [Span(4, 9)], ["Part 0", "Part 1"]),
    ],
)
def test_chapter_inside_a_cut_or_muted_redaction_is_dropped(tmp_path, cuts, redactions, expected):
    with (
        av.open(str(write_all_stream_types(tmp_path, "a.mkv"))) as source,
        av.open(str(tmp_path / "out.mkv"), "w") as output,
    ):
        copy_chapters(source, output, TimeMap(cuts, 10), redactions)
        assert [chapter["metadata"]["title"] for chapter in output.chapters()] == expected
