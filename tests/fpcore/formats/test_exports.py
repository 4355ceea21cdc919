import json
import re
import subprocess
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import isodate
import numpy as np
import pandas as pd
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call
from uv import find_uv_bin

import fpcore
from fpcore import Cut, CutList
from fpcore.core.timeline import Span, subtract_spans, sum_durations
from fpcore.formats import cut_list_file
from fpcore.formats.exports import ExportInput, editors, platforms
from fpcore.formats.labels import read_labels
from fpcore.media.probe import MediaInfo
from synthetic.sync_patterns import SyncPattern
from tests.helpers.cli import run_cli
from tests.helpers.media import write_sync_pattern, write_tracks
from tests.helpers.signals import synthesize_tones

CUTS = CutList(
    cuts=[
        Cut(start=9, end=9.5, label="=1+1 <b>\n&"),
        Cut(start=0, end=1, label="uh"),
        Cut(start=4, end=4.5, label="um", action="keep", reason="writing"),
        Cut(start=6, end=7, action="mute"),
        Cut(start=9.4, end=10),
    ]
)


def create_filler(start, end, action="cut"):
    return Cut(start=start, end=end, label="uh", score=0.9, action=action)


def create_redaction(start, end, action="cut"):
    return Cut(start=start, end=end, action=action)


def create_input(cuts, frame_rate=25, **fields):
    """Return an export input for 30 s, without video if `frame_rate` is None."""
    info = MediaInfo("mov", 30, (1,), (0,) if frame_rate else ())
    rate = Fraction(frame_rate or 50)
    return ExportInput("/a.mp4", info, CutList(cuts=cuts), rate, channel_counts=(1,), **fields)


FILLERS = CutList(cuts=[create_filler(cut.start, cut.end, cut.action) for cut in CUTS.cuts])
FRAME_RATES = st.sampled_from([None, 10, 25, 30, Fraction(30_000, 1001), Fraction(25, 2)])
SPANS = st.lists(
    st.builds(
        lambda start, length: Span(start / 10_000, min(30, (start + length) / 10_000)),
        st.integers(0, 290_000) | st.integers(0, 29).map(lambda seconds: seconds * 10_000),
        st.integers(10, 50_000) | st.integers(1, 5).map(lambda seconds: seconds * 10_000),
    ),
    max_size=4,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return SyncPattern(fps=Fraction(25)).write(
        tmp_path_factory.mktemp("export") / "a & <b> #1.mp4", 12
    )


def read_timeline(path, **options):
    script = Path(__file__).with_name("read_timeline.py")
    command = [find_uv_bin(), "run", "--quiet", "--script", script, path, json.dumps(options)]
    return json.loads(subprocess.check_output(command))


def export_cuts(source, out, cuts=CUTS, **options):
    fpcore.export(source, cuts, out, **options)
    return out


def test_annotations_are_parsed_by_praat_pandas_and_the_label_reader(tmp_path, source):
    grid = parselmouth.read(str(export_cuts(source, tmp_path / "a.TextGrid")))
    assert call(grid, "Get label of interval", 3, 2) == "um"
    assert call(grid, "Get start time of interval", 3, 2) == 4
    table = pd.read_csv(export_cuts(source, tmp_path / "a.csv"))
    assert table["start"].tolist() == [0, 4, 6, 9, 9.4]
    assert table["label"][3] == "'=1+1 <b> &"
    labels = read_labels(str(export_cuts(source, tmp_path / "a.txt")))
    assert [(a.span.start, a.kind) for a in labels[:2]] == [(0, "uh"), (4, "um")]
    assert len(labels) == 5


@pytest.mark.parametrize(
    ("name", "options"), [("a.otio", {}), ("a.xml", {}), ("a.edl", {"rate": 25})]
)
def test_timelines_are_read_back_by_opentimelineio(tmp_path, source, name, options):
    timeline = read_timeline(export_cuts(source, tmp_path / name), **options)
    expected_clips = [[1, 5, 0], [6, 1, 5], [7, 2, 6], [10, 2, 8]]
    assert [clip["seconds"] for clip in timeline["video"][0]] == expected_clips
    assert [clip["seconds"] for clip in timeline["audio"][0]] == expected_clips[
        :1
    ] + expected_clips[2:]
    assert timeline["video"][0][0]["name"] == source.name


def test_otio_export_equals_the_serialization_by_opentimelineio(tmp_path, source):
    path = export_cuts(source, tmp_path / "a.otio")
    assert json.loads(path.read_bytes()) == read_timeline(path)["timeline"]


def test_edl_source_times_start_at_the_recording_timecode(tmp_path):
    info = MediaInfo("mov", 20, (1,), (0,), "aac", 48_000, 2)
    export_input = ExportInput(
        "/a.mov", info, CutList(cuts=[]), Fraction(30_000, 1001), "01:00:00;00", channel_counts=(2,)
    )
    (path := tmp_path / "a.edl").write_bytes(editors.export_edl(export_input).data)
    ((clip,),) = read_timeline(path, rate=30_000 / 1001)["video"]
    dropped = 2 * 54  # two frame numbers a minute, except in every tenth
    assert clip["source_range"]["start_time"]["value"] == 3600 * 30 - dropped


def test_panoptos_cuts_are_iso_8601(tmp_path, source):
    root = ElementTree.parse(
        export_cuts(source, tmp_path / "a.xml", FILLERS, format="panopto")
    ).getroot()
    times = [
        [
            isodate.parse_duration(cut.find(f"{{*}}{tag}").text).total_seconds()
            for tag in ("Start", "Duration")
        ]
        for cut in root
    ]
    assert times == [[0, 1], [9, 1]]


@given(st.lists(st.tuples(st.integers(0, 2900), st.integers(5, 400)), max_size=14))
def test_opencast_with_its_default_settings_deletes_no_speech(hundredths):
    cuts = [
        create_filler(start / 100, min(29.99, (start + length) / 100))
        for start, length in hundredths
    ]
    export_input = ExportInput("/a.mp4", MediaInfo("mov", 30, (1,), (0,)), CutList(cuts=cuts))
    marks = json.loads(platforms.export_opencast(export_input).data)
    kept = [
        Span(m["begin"] / 1000, (m["begin"] + m["duration"]) / 1000)
        for m in marks
        if m["duration"] > 2000
    ]
    assert (
        subtract_spans(export_input.time_map.kept_spans, [span.pad(0.011) for span in kept]) == []
    )


def test_export_command_names_the_opencast_settings_for_every_cut(tmp_path, source):
    (cuts := tmp_path / "a.cuts.json").write_text(FILLERS.model_dump_json())
    command = ["export", source, "--cuts", cuts, "--out", out := tmp_path / "a.opencast.json"]
    assert "segments.min.cut.duration" in run_cli(*command).stderr
    assert run_cli(*command, "--every-cut").returncode == 0
    assert json.loads(out.read_text()) == [
        {"begin": 1000, "duration": 8000},
        {"begin": 10_000, "duration": 2000},
    ]
    assert (
        "never written to" in run_cli(*command[:-1], cuts, "--format", "csv", "--overwrite").stderr
    )
    assert run_cli(*command[:-1], tmp_path / "a.json").returncode == 2


@pytest.mark.parametrize(
    ("fps", "timebase", "ntsc"), [("2997/100", 30, "TRUE"), ("25/2", 25, "FALSE")]
)
def test_fcp7_cut_times_are_correct_at_nonstandard_frame_rates(tmp_path, fps, timebase, ntsc):
    source = SyncPattern(fps=Fraction(fps)).write(tmp_path / "a.mp4", 13)
    root = ElementTree.parse(export_cuts(source, tmp_path / "a.xml")).getroot()
    assert {(int(r.findtext("timebase")), r.findtext("ntsc")) for r in root.iter("rate")} == {
        (timebase, ntsc)
    }
    assert int(root.findall(".//clipitem")[-1].findtext("in")) / timebase == pytest.approx(
        10, abs=0.07
    )


@pytest.mark.parametrize("timecode", ["00:00:59;29", "00:01:00;02", "00:10:00;00", "09:24:53;14"])
def test_drop_frame_timecode_is_preserved(timecode):
    info = MediaInfo("mov", 20, (1,), (0,))
    export_input = ExportInput("/a.mov", info, CutList(cuts=[]), Fraction(30_000, 1001), timecode)
    assert f"C        {timecode} " in editors.export_edl(export_input).data.decode()
    element = ElementTree.fromstring(editors.export_fcp7(export_input).data).find(".//timecode")
    assert (element.findtext("string"), element.findtext("displayformat")) == (timecode, "DF")


def test_every_audio_track_is_on_the_timeline_and_the_path_is_plain(tmp_path):
    stereo = np.stack([synthesize_tones(12)] * 2)
    source = write_tracks(tmp_path / "o b s.mkv", 0 * stereo, stereo)
    source_tracks = ElementTree.parse(export_cuts(source, tmp_path / "a.xml")).iter("sourcetrack")
    assert {track.findtext("trackindex") for track in source_tracks} == set("1234")
    clips = [track[0] for track in read_timeline(export_cuts(source, tmp_path / "a.otio"))["audio"]]
    channels = [clip["metadata"]["Resolve_OTIO"]["Channels"][0] for clip in clips]
    assert [channel["Source Track ID"] for channel in channels] == [0, 1]
    assert clips[0]["media_references"]["DEFAULT_MEDIA"]["target_url"] == str(source)
    assert "AUD  3    4" in export_cuts(source, tmp_path / "a.edl").read_text()


@pytest.mark.parametrize("fps", [25, 30])
def test_opencast_filters_keep_audio_and_video_in_sync_over_150_cuts(tmp_path, fps):
    rng = np.random.default_rng(0)
    seconds = 76
    starts = 0.3 + 0.5 * np.arange(150) + rng.uniform(0, 0.1, 150)
    spans = list(zip(starts, starts + rng.uniform(0.1, 0.3, 150), strict=True))
    cuts = CutList(cuts=[create_filler(start, end) for start, end in spans])
    source = write_sync_pattern(tmp_path / "a.mp4", seconds, fps)
    fpcore.export(source, cuts, out := tmp_path / "a.opencast.json", every_cut=True)
    marks = [(m["begin"] / 1000, m["duration"] / 1000) for m in json.loads(out.read_text())]

    def measure_duration(kind, prefix, concat_options):
        with av.open(str(source)) as container:
            graph, stream = av.filter.Graph(), getattr(container.streams, kind)[0]
            buffer = getattr(graph, f"add_{prefix}buffer")(template=stream)
            buffer.link_to(split := graph.add(f"{prefix}split", str(len(marks))))
            concat = graph.add("concat", f"n={len(marks)}:{concat_options}")
            for i, (start, duration) in enumerate(marks):
                trim = graph.add(f"{prefix}trim", f"{start}:duration={duration}")
                split.link_to(trim, i)
                trim.link_to(setpts := graph.add(f"{prefix}setpts", "PTS-STARTPTS"))
                setpts.link_to(concat, 0, i)
            concat.link_to(graph.add(f"{prefix}buffersink"))
            graph.configure()
            for frame in [*container.decode(stream), None]:
                graph.push(frame)
            with suppress(av.EOFError):
                while frame := graph.pull():
                    end = frame.time + (frame.samples / 48_000 if prefix else 1 / fps)
            return end

    video_seconds = measure_duration("video", "", "unsafe=1")
    audio_seconds = measure_duration("audio", "a", "v=0:a=1")
    assert video_seconds == pytest.approx(audio_seconds, abs=0.015)
    assert video_seconds == pytest.approx(seconds - sum(b - a for a, b in spans), abs=0.5)


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_exported_annotations_render_like_the_original_cut_list(tmp_path, source, name):
    rendered_cuts = fpcore.render(
        source, export_cuts(source, tmp_path / name), tmp_path / "a.mp4"
    ).cuts
    assert rendered_cuts.edits_key == CUTS.edits_key


def test_label_ending_in_an_action_does_not_change_the_action(tmp_path, source):
    cuts = CutList(cuts=[Cut(start=2, end=3, label="name (keep)")])
    path = export_cuts(source, tmp_path / "a.txt", cuts)
    assert cut_list_file.read_cut_list(str(path)).cut_list.get_spans("cut") == [Span(2, 3)]


def simulate_opencast(export_input):
    """Return the spans that Opencast publishes, after VideoEditorServiceImpl.sortSegments."""
    marks = json.loads(platforms.export_opencast(export_input).data)
    min_seconds = 0 if export_input.every_cut else 2
    published = []
    for mark in marks:
        span = Span(mark["begin"] / 1000, (mark["begin"] + mark["duration"]) / 1000)
        if span.duration <= min_seconds:
            continue
        if published and span.start - published[-1].end < min_seconds:
            span = Span(published.pop().start, span.end)
        published.append(span)
    return published


def assert_redacted(redactions, published):
    assert all(a.compute_overlap(b) < 1e-5 for a in redactions for b in published)


def assert_no_speech_is_lost(export_input, published):
    frame_seconds = 1 / float(export_input.frame_rate)
    padded = [span.pad(2 * frame_seconds + 0.002) for span in published]
    assert all(
        s.duration < 3 * frame_seconds
        for s in subtract_spans(export_input.time_map.kept_spans, padded)
    )


@given(SPANS, SPANS, FRAME_RATES, st.booleans())
def test_opencast_applies_every_redaction_or_the_export_is_refused(
    redactions, fillers, frame_rate, every_cut
):
    cuts = [create_redaction(span.start, span.end) for span in redactions]
    cuts += [create_filler(span.start, span.end) for span in fillers]
    export_input = create_input(cuts, frame_rate, every_cut=every_cut)
    try:
        published = simulate_opencast(export_input)
    except fpcore.UnhemError:
        assert (redactions and not every_cut) or sum_durations(export_input.time_map.kept_spans) < 1
        return
    assert_redacted(redactions, published)
    assert_no_speech_is_lost(export_input, published)


@pytest.mark.parametrize(
    ("redactions", "fillers", "expected"),
    [
        ([(10, 12)], [(13, 20)], [(0, 10), (12, 30)]),
        ([(10, 12)], [(3, 9), (15, 18)], [(0, 10), (12, 15), (18, 30)]),
        ([(0, 0.4), (29.6, 30)], [], [(0.4, 29.6)]),
        ([(10, 11)], [(11, 13)], [(0, 10), (13, 30)]),
        ([(3, 6)], [(1, 3)], [(0, 3), (6, 30)]),
        ([(10.03, 12.01)], [], [(0, 10), (12.04, 30)]),
    ],
)
def test_opencast_redaction_takes_precedence_over_filler_cuts(redactions, fillers, expected):
    cuts = [create_redaction(*span) for span in redactions]
    cuts += [create_filler(*span) for span in fillers]
    assert simulate_opencast(create_input(cuts)) == [Span(*span) for span in expected]


@pytest.mark.parametrize(
    ("redactions", "cause"),
    [
        ([(10, 11)], "10.00-11.00 s would be published"),
        ([(1, 8)], "speech at 0.00-1.00 s would be lost"),
        ([(20, 29)], "speech at 29.00-30.00 s would be lost"),
        ([(12, 16), (17, 21)], "speech at 16.00-17.00 s would be lost"),
    ],
)
def test_opencast_export_is_refused_if_default_settings_mishandle_a_redaction(redactions, cause):
    cuts = [create_redaction(*span) for span in redactions]
    with pytest.raises(fpcore.UnhemError, match=f"{cause}.*--every-cut"):
        platforms.export_opencast(create_input(cuts))
    export_input = create_input(cuts, every_cut=True)
    assert simulate_opencast(export_input) == export_input.time_map.kept_spans


@pytest.mark.parametrize("export", [platforms.export_opencast, platforms.export_panopto])
def test_platform_export_is_refused_for_a_muted_redaction_that_is_not_also_cut(export):
    mute = create_redaction(10, 13, "mute")
    with pytest.raises(fpcore.UnhemError, match=r'10\.00-13\.00 s .* action to "cut"'):
        export(create_input([mute], every_cut=True))
    assert export(create_input([mute, create_redaction(9, 14)])).data
    assert "1 mutes" in export(create_input([create_filler(10, 10.3, "mute")])).warnings[0].message


def test_opencast_cut_that_covers_a_muted_redaction_is_not_optional():
    cuts = [create_redaction(10, 10.5, "mute"), create_filler(9.9, 10.6)]
    with pytest.raises(fpcore.UnhemError, match="would be published"):
        platforms.export_opencast(create_input(cuts))


def test_panopto_rounds_a_redaction_outward():
    data = platforms.export_panopto(create_input([create_redaction(1.0008, 2.0002)])).data
    assert [time.text for time in ElementTree.fromstring(data)[0]] == ["PT1.000S", "PT1.001S"]


def parse_source_spans(export_input, file_format):
    """Return the source spans on the video track and on the audio track of an editor export."""
    data = getattr(editors, f"export_{file_format}")(export_input).data
    spans = {"video": [], "audio": []}
    rate = float(export_input.frame_rate) if export_input.frame_rate != 12.5 else 25
    if file_format == "otio":
        for track in json.loads(data)["tracks"]["children"]:
            for clip in track["children"]:
                start, length = (clip["source_range"][key] for key in ("start_time", "duration"))
                if clip["OTIO_SCHEMA"] == "Clip.2":
                    frames = (start["value"], start["value"] + length["value"])
                    spans[track["kind"].lower()].append(Span(*(n / start["rate"] for n in frames)))
    elif file_format == "fcp7":
        for clip in ElementTree.fromstring(data).iter("clipitem"):
            span = Span(*(int(clip.findtext(tag)) / rate for tag in ("in", "out")))
            spans[clip.findtext("sourcetrack/mediatype")].append(span)
    else:
        for code, *timecodes in re.findall(r"AX +(\S+) +C +(\S+) (\S+)", data.decode()):
            frames = (int(time[6:8]) * round(rate) + int(time[9:]) for time in timecodes)
            span = Span(*(frame / rate for frame in frames))
            for kind in {"V": ["video"], "A": ["audio"], "B": ["video", "audio"]}[code]:
                spans[kind].append(span)
    return spans["video"], spans["audio"]


@given(SPANS, SPANS, FRAME_RATES, st.sampled_from(["edl", "otio", "fcp7"]))
def test_editor_timeline_contains_no_part_of_a_redaction(cuts, mutes, frame_rate, file_format):
    redactions = [create_redaction(span.start, span.end) for span in cuts]
    redactions += [create_redaction(span.start, span.end, "mute") for span in mutes]
    export_input = create_input(redactions, frame_rate)
    video_spans, audio_spans = parse_source_spans(export_input, file_format)
    assert_redacted(cuts, video_spans)
    assert_redacted(cuts + mutes, audio_spans)
    assert_no_speech_is_lost(export_input, audio_spans + mutes)
