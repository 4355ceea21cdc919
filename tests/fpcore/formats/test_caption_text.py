import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpcore.core.timeline import Span, TimeMap
from fpcore.formats.captions.cue_retiming import parse_cues, retime_captions
from fpcore.formats.captions.cue_text import FillerPosition

UNCUT = TimeMap([], 600)
CUE_HEADER = "1\n00:00:00,000 --> 00:00:02,000\n"


def remove_fillers(text, removed_times, kept_times=(), language="en", redactions=()):
    fillers = [FillerPosition(t, True) for t in removed_times] + [
        FillerPosition(t, False) for t in kept_times
    ]
    return retime_captions(text.encode(), UNCUT, redactions, fillers, language)[0].decode()


@pytest.mark.parametrize(
    ("language", "count", "before", "after"),
    [
        ("en", 2, "Um, so today, uh, we", "So today, we"),
        (None, 2, "Um, so today, uh, we", "So today, we"),
        ("en", 2, "Um, uh, so", "So"),
        ("en", 1, "the, uh, matrix", "the matrix"),
        ("en", 1, "this uh, matrix", "this matrix"),
        ("en", 1, "Is it, um? Yes.", "Is it? Yes."),
        ("en", 1, "Good. Uh... pH falls", "Good. pH falls"),
        ("en", 1, "Um, x is 3", "x is 3"),
        ("en", 1, "so we, er,\nbegin", "so we,\nbegin"),
        ("en", 1, "<i>Um,\nso</i> we", "<i>So</i> we"),
        ("en", 1, "- Yes.\n- Uh...", "- Yes."),
        ("en", 1, "{\\an8}<v A B>Um, <b>so</b>", "{\\an8}<v A B><b>So</b>"),
        ("en", 1, "Dr Um: Uh, yes", "Dr Um: Yes"),
        ("en", 1, "&gt;&gt; Um, yes", "&gt;&gt; Yes"),
        ("en", 1, "The answer is: um", "The answer is:"),
        ("en", 1, "SO, UM, WE GO", "SO, WE GO"),
        ("de", 1, "Ähm, es geht um ihn", "Es geht um ihn"),
        ("fr", 1, "il a, euh, eu tort", "il a, eu tort"),
        ("el", 1, "Εεε, σήμερα", "Σήμερα"),
    ],
)
def test_removed_filler_is_deleted_from_the_text(language, count, before, after):
    cuts = [1.0, 1.1][:count]
    assert (
        remove_fillers(f"{CUE_HEADER}{before}\n", cuts, language=language)
        == f"{CUE_HEADER}{after}\n"
    )
    assert (
        remove_fillers(f"{CUE_HEADER}{before}\n", [5], cuts, language) == f"{CUE_HEADER}{before}\n"
    )


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Um acht, er, um"),
        ("en", "das ist nicht um acht"),
        (None, "es geht um Licht"),
        (None, "mais um, dois"),
        ("pt", "eu tenho um, dois"),
        ("en", "it is 5 mm, or 5 um wide"),
        ("en", "in cm, mm, or km"),
        ("en", "the EU, ER, UM, an HMM"),
        ("en", "uh-huh, mm-hmm"),
        ("en", "well, uh oh"),
        ("en", "we say 'um' at um.edu"),
        ("en", "Er is a metal, to err"),
        ("en", "as Professor Um says"),
    ],
)
def test_word_spelled_like_a_filler_is_preserved(language, text):
    assert remove_fillers(CUE_HEADER + text, [1.0], language=language) == CUE_HEADER + text


def test_language_header_selects_the_spellings():
    text = "WEBVTT\nLanguage: en-GB\n\n00:00:00.000 --> 00:00:02.000\nlight, um, bends\n"
    assert remove_fillers(text, [1], language=None) == text.replace(" um,", "")


def test_fillers_are_matched_by_time_and_preserved_if_ambiguous():
    def edit_cue(words, removed_times, kept_times=()):
        text = f"1\n00:00:00,000 --> 00:00:06,000\n{words}\n"
        return next(parse_cues(remove_fillers(text, removed_times, kept_times)))[1]

    words = "so um light bends when it meets uh glass"
    assert edit_cue(words, [5]) == edit_cue(words, [5], [0.6]) == words.replace(" uh", "")
    assert edit_cue(words, [0.6], [5]) == words.replace(" um", "")
    assert edit_cue(words, [2.8]) == edit_cue(words, [4.9], [5.1, 5.3]) == words


def test_emptied_cue_is_dropped_and_the_encoding_is_preserved():
    def build_srt(*texts):
        cue = b"%d\r\n00:00:0%d,000 --> 00:00:0%d,900\r\n%s\r\n\r\n"
        return b"".join(cue % (i + 1, start, start, text) for i, (start, text) in enumerate(texts))

    before = build_srt(
        (0, b"Host: Um."), (1, b"Host: caf\xe9, uh,\r\nnow"), (2, b"tr\xe4um um\xe9")
    )
    fillers = [FillerPosition(t, True) for t in (0.5, 1.5, 2.5)]
    after = build_srt((1, b"Host: caf\xe9,\r\nnow"), (2, b"tr\xe4um um\xe9"))
    assert retime_captions(before, UNCUT, (), fillers, "en")[0] == after


ROLLING = """WEBVTT

00:00.000 --> 00:02.000
so<00:00.500><c> um</c><00:01.000><c> light</c><00:01.500><c> bends</c>

00:02.000 --> 00:02.010
so um light bends

00:02.010 --> 00:04.000
so um light bends
in<00:02.500><c> uh</c><00:03.000><c> glass</c>
"""


def test_filler_is_removed_from_every_repetition_in_rolling_captions():
    output = remove_fillers(ROLLING, [0.7], [2.7])
    assert [text for _, text in parse_cues(output)] == ["so light bends"] * 2 + [
        "so light bends in uh glass"
    ]
    assert "<c></c>" not in output
    assert "light" not in remove_fillers(ROLLING, [], redactions=[Span(1.1, 1.4)])


@given(
    st.lists(
        st.sampled_from(
            [
                *["um", "Uh", "so", "Light", "<i>", "</i>", ",", ".", "...", "-", "A:", "\n"],
                " ",
                " ",
            ]
        )
    ),
    st.lists(st.floats(0, 2), max_size=4),
)
def test_all_other_words_are_preserved(tokens, cuts):
    def get_words(text):
        words = re.findall(r"\w+", " ".join(cue for _, cue in parse_cues(text)).lower())
        return [word for word in words if word not in ("um", "uh")]

    text = f"WEBVTT\n\n00:00.000 --> 00:02.000\n{''.join(tokens)}\n"
    assert get_words(remove_fillers(text, cuts)) == get_words(text)
