import numpy as np
import pytest

from fpcore.core.cut_list import Cut
from fpcore.core.timeline import ClockMapping, Span
from unhem.review.words import Transcript, get_cut_contexts, read_transcript

SPEECH_ENVELOPE = bytes([200]) * 1000  # the envelope of 20 s without a pause


def get_context(cues, start, envelope=SPEECH_ENVELOPE):
    transcript = Transcript.from_cues((Span(*times), words) for *times, words in cues)
    return get_cut_contexts([Cut(start=start, end=start + 0.4)], transcript, envelope, 20)[0]


def test_silence_within_cue_is_assigned_no_words():
    cue, envelope = (0, 10, "one two six ten"), np.full(1000, 200, np.uint8)
    envelope[75:325] = 5  # 1.5 s to 6.5 s, after the first word
    assert get_context([cue], 6.1, envelope.tobytes()) == ["one", "", "two six ten"]
    assert get_context([cue], 4.8) == ["one two", "", "six ten"]


@pytest.mark.parametrize(
    ("start", "expected"),
    [(0, ["", "", "a b c d"]), (3.2, ["a b", "", "c d"]), (7, ["a b c d", "", ""]), (15, None)],
)
def test_cut_outside_cues_splits_context_at_cue_boundary(start, expected):
    assert get_context([(1, 3, "a b"), (4, 6, "c d")], start) == expected


def test_speaker_names_are_removed_and_transcribed_filler_sets_offset():
    cues = [(0, 4, "Speaker 1: So, um, the drum is round"), (4, 8, "Speaker 1: Note: it rings")]
    assert get_context(cues, 1.5) == ["So,", "um", "the drum is round Note: it rings"]


def test_cut_does_not_match_filler_at_different_time():
    assert get_context([(5, 7, "So um yes")], 2) == ["", "", "So um yes"]


def test_rolling_captions_are_deduplicated():
    cues = [(0, 2, "a b"), (2, 2.01, "a b"), (2.01, 4, "a b c d"), (4, 6, "c d e f")]
    assert get_context(cues, 3.8) == ["a b c d", "", "e f"]


def test_text_without_spaces_is_split_by_character():
    before, _, after = get_context([(0, 10, "あ" * 50 + "い" * 50)], 4.8)
    assert (len(before), len(after)) == pytest.approx((50, 50), abs=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_first_readable_caption_file_is_used_in_any_encoding(tmp_path, encoding):
    (tmp_path / "a.srt").write_text("no cue")
    (tmp_path / "a.fr.srt").write_bytes(
        "1\r\n00:00:01,000 --> 00:00:02,000\r\nété\r\n".encode(encoding)
    )
    assert (
        read_transcript(
            (str(tmp_path / name) for name in ("a.fr.srt", "a.srt", "a.vtt")), ClockMapping()
        ).text
        == "été"
    )
