import pysubs2
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from fpcore.core.timeline import Span, TimeMap, subtract_spans
from fpcore.formats.captions.cue_retiming import parse_cues, retime_captions
from tests.helpers.paths import CORPUS_DIRECTORY

spans = st.lists(
    st.tuples(st.integers(0, 5000), st.integers(5, 300)).map(
        lambda p: Span(p[0] / 100, sum(p) / 100)
    ),
    max_size=12,
)


@given(spans.filter(len), spans, st.sampled_from(["srt", "vtt"]))
def test_cue_times_follow_the_audio(times, cuts, file_format):
    file = pysubs2.SSAFile()
    time_map = TimeMap(cuts, 60)
    file.extend(
        pysubs2.SSAEvent(round(s.start * 1000), round(s.end * 1000), text=f"w{i}")
        for i, s in enumerate(times)
    )
    output = retime_captions(file.to_string(file_format).encode(), time_map)[0].decode()
    events = {event.text: event for event in pysubs2.SSAFile.from_string(output, file_format)}
    for i, span in enumerate(times):
        audible = subtract_spans([span], cuts)
        if sum(part.duration for part in audible) > 0.03:
            cue = events[f"w{i}"]
            assert cue.start / 1000 == pytest.approx(
                time_map.map_audio_time(audible[0].start), abs=0.001
            )
            assert cue.end / 1000 == pytest.approx(
                time_map.map_audio_time(audible[-1].end), abs=0.001
            )
        elif not audible:
            assert f"w{i}" not in events


def test_only_times_and_numbers_change():
    before = b"1\r\n0:00:01,0 --> 0:00:02,0\r\num\r\n\r\n"
    before += b"2\r\n00:00:03,000 --> 00:00:04,500 X1:3\r\n<i>caf\xe9</i> 10:30\r\n"
    after = b"1\r\n00:00:02,000 --> 00:00:03,500 X1:3\r\n<i>caf\xe9</i> 10:30\r\n"
    bom = "\ufeff".encode()
    time_map = TimeMap([Span(1, 2)], 60)
    assert retime_captions(bom + before, time_map)[0] == bom + after
    text = "WEBVTT\n\nNOTE a\n\nintro\n00:03.000 --> 00:05.000 line:0\na <00:00:04.000>b\n"
    expected = (
        "WEBVTT\n\nNOTE a\n\nintro\n00:00:02.000 --> 00:00:04.000 line:0\na <00:00:03.000>b\n"
    )
    assert retime_captions(text.encode(), time_map)[0].decode() == expected


@given(st.text("0123:,. ->\n\rWEBVT<", max_size=80))
def test_any_text_is_retimed_or_refused(text):
    try:
        output = retime_captions(f"WEBVTT\n\n{text}".encode(), TimeMap([], 60))[0]
    except ValueError:
        return
    assert output.startswith(b"WEBVTT")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_teams_times_count_milliseconds_without_padding(newline):
    text = "WEBVTT\n\n0:0:3.90 --> 0:0:3.540\nSo.\n\n0:12:34.5 --> 0:12:35.0\nYes.\n"
    times = [
        time
        for span, _ in parse_cues(text.replace("\n", newline))
        for time in (span.start, span.end)
    ]
    assert times == pytest.approx([3.09, 3.54, 754.005, 755])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("my key is 1234", None),
        ("my key <00:00:03.000>is 1234 <00:00:03.400>you see", "my key <00:00:03.000>you see"),
    ],
)
def test_words_that_may_be_spoken_in_a_redaction_are_removed(words, expected):
    text = f"WEBVTT\n\n00:00.000 --> 00:02.000\nhello\n\n00:02.000 --> 00:05.000\n{words}\n"
    output, dropped_spans = retime_captions(text.encode(), TimeMap(cut := [Span(3, 3.4)], 60), cut)
    assert "1234" not in output.decode()
    assert "hello" in output.decode()
    assert dropped_spans == ([] if expected else [Span(2, 5)])
    assert expected is None or expected in output.decode()


def redact(text, *redactions, action="cut"):
    time_map = TimeMap(redactions if action == "cut" else [], 60)
    output, dropped_spans = retime_captions(text.encode(), time_map, redactions)
    return output.decode(), dropped_spans


def build_webvtt(*timed_texts):
    blocks = (f"00:{start:06.3f} --> 00:{end:06.3f}\n{text}\n" for start, end, text in timed_texts)
    return "\n".join(["WEBVTT\n", *blocks])


def get_texts(text):
    return [words for _, words in parse_cues(text)]


SRT = """1
00:00:01,000 --> 00:00:02,000
Hello

2
00:00:05,200 --> 00:00:06,800
{}

3
00:00:09,000 --> 00:00:10,000
Bye
"""
REDACTED_SRT = "1\n00:00:01,000 --> 00:00:02,000\nHello\n\n2\n00:00:07,000 --> 00:00:08,000\nBye\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n", "\n\n", "\n\r", " \n"])
@pytest.mark.parametrize(
    "text",
    ["SECRET", "first\n\nSECRET", "\nSECRET", "a\n \n\n1234", "a\n\nNOTE SECRET", "a\n\n7\nSECRET"],
)
def test_redacted_cue_is_dropped_with_any_line_ending_and_blank_lines(newline, text):
    output, dropped_spans = redact(SRT.format(text).replace("\n", newline), Span(5, 7))
    assert (output, dropped_spans) == (REDACTED_SRT.replace("\n", newline), [])


def test_text_after_a_blank_line_belongs_to_its_cue():
    text = SRT.format("first\n\nsecond")
    assert get_texts(text) == ["Hello", "first second", "Bye"]
    assert "first\n\nsecond\n" in redact(text, Span(9, 10))[0]


def test_redacted_text_directly_before_a_timing_line_is_not_kept_as_a_cue_number():
    text = SRT.format("first").replace("\n3\n", "\n12 SECRET Street\n")
    assert redact(text, Span(5, 7))[0] == REDACTED_SRT


@pytest.mark.parametrize("arrow", ["->", "–>", "→", "- ->", "--&gt;", "--> -"])
def test_damaged_timing_line_is_rejected_instead_of_joining_the_previous_cue(arrow):
    text = SRT.format("SECRET").replace("200 -->", f"200 {arrow}")
    with pytest.raises(ValueError, match="line 6 has no valid start and end"):
        redact(text, Span(5, 7))


def test_cue_without_a_timing_line_is_dropped_next_to_a_redaction():
    text = SRT.format("SECRET").replace("00:00:05,200 --> 00:00:06,800\n", "")
    assert redact(text, Span(5, 7))[0] == REDACTED_SRT


@pytest.mark.parametrize("action", ["cut", "mute"])
def test_comments_and_identifiers_near_a_redaction_or_quoting_it_are_dropped(action):
    text = """WEBVTT

STYLE
::cue { color: red }

NOTE unrelated

NOTE check "the SECRET key"

intro
00:01.000 --> 00:02.000
Hello

NOTE before SECRET

SECRET id
00:05.000 --> 00:07.000
The secret key.

NOTE after
SECRET

more SECRET

SECRET trailing
00:09.000 --> 00:10.000
Bye

NOTE last

outro
00:11.000 --> 00:12.000
End
"""
    output, _ = redact(text, Span(5, 7), action=action)
    assert "secret" not in output.lower()
    assert all(kept in output for kept in ("::cue", "unrelated", "intro", "NOTE last", "outro"))
    assert [cue.text for cue in webvtt.from_string(output)] == ["Hello", "Bye", "End"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a b", "a b\nSECRET", "SECRET\nc d", "c d\ne"], ["a b", "c d", "c d e"]),
        (["a", "a\nSECRET", "a\nSECRET\nc", "SECRET\nc\nd"], ["a", "a c", "c d"]),
        (["a", "a\nSECRET", "SECRET", "c"], ["a", "c"]),
        (["a", "a SECRET", "a SECRET c", "a SECRET c d"], ["a", "a c", "a c d"]),
        (["a b", "a b my SECRET", "my SECRET c d", "c d e"], ["a b", "c d", "c d e"]),
        (["a", "my secret", "<i>My SECRET.</i>\nc", "d"], ["a", "c", "d"]),
        (["a", "A: b\nmy SECRET", "A: my SECRET\nc", "d"], ["a", "A: c", "d"]),
        (["a", "Ann Lee: $1,234", "Ann Lee: $1,234\nc", "d"], ["a", "c", "d"]),
        (["a", "密码", "密码今天", "d"], ["a", "今天", "d"]),
        (["a", "this is cue two", "this is cue three", "d"], ["a", "this is cue three", "d"]),
        (["a", "b of the", "the c of the d", "e"], ["a", "the c of the d", "e"]),
    ],
)
@pytest.mark.parametrize("gap", [0, 1])
def test_rolling_captions_do_not_repeat_redacted_words(texts, expected, gap):
    text = build_webvtt(*((3 * i, 3 * i + 3 - gap, words) for i, words in enumerate(texts)))
    assert get_texts(redact(text, Span(3.5, 4.5))[0]) == expected


def test_cue_split_in_two_is_dropped_if_either_half_is_redacted():
    text = build_webvtt((0, 2, "a"), (2, 4, "SECRET"), (4, 6, "SECRET"), (6, 8, "b"))
    output, dropped_spans = redact(text, Span(4, 6))
    assert (get_texts(output), dropped_spans) == (["a", "b"], [Span(2, 4)])


def test_repeat_is_found_in_a_file_with_unsorted_cues():
    text = build_webvtt((4, 6, "SECRET\nb"), (0, 2, "a"), (2, 4, "a\nSECRET"))
    assert get_texts(redact(text, Span(2.5, 3))[0]) == ["b", "a"]


@pytest.mark.parametrize("action", ["cut", "mute"])
def test_only_dropped_cues_that_are_partly_audible_are_returned(action):
    text = build_webvtt((0, 2, "a"), (2, 4, "b"), (4, 6, "c"), (6, 8, "d"), (8, 9, "e"))
    output, dropped_spans = redact(text, Span(3, 7), action=action)
    assert (get_texts(output), dropped_spans) == (["a", "e"], [Span(2, 4), Span(6, 8)])


@pytest.mark.corpus
def test_real_captions_are_parsed_like_webvtt_py():
    for path in (CORPUS_DIRECTORY / "label-files/webvtt_py").glob("*.vtt"):
        if not path.name.startswith(("invalid", "missing", "empty")):
            output = retime_captions(path.read_bytes(), TimeMap([], 9000))[0].decode("utf-8-sig")
            expected_cues = webvtt.read(str(path))
            assert [(c.start, c.text) for c in webvtt.from_string(output)] == [
                (c.start, c.text) for c in expected_cues
            ]
            start_seconds = [int(span.start) for span, text in parse_cues(output) if text]
            assert start_seconds == [c.start_in_seconds for c in expected_cues if c.text.strip()]
