import pytest
from hypothesis import given
from hypothesis import strategies as st
from pympi.Elan import Eaf

from fpcore import UnhemError
from fpcore.core.labels import Label
from fpcore.core.options import LabelVocabulary
from fpcore.core.timeline import Span
from fpcore.formats.labels import classify_text, find_label_file, read_labels
from tests.helpers.paths import CORPUS_DIRECTORY


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t2.0\teee\n",
        "\ufeff1.500000\t2.000000\teee\r\n\\\t100.0\t900.0\r\n\r\n",
        "1,5\t2,0\teee",
        'Week 3\n\nstart;end;label\n"1,5";"2";"eee"\n;;\n',
        "1.5,2.0,eee\n",
        "0:01.5 00:00:02,000 eee\n",
        "Label,Start (ms),Duration (ms)\neee,1500,500\n",
        'sep=,\nstart,end,label\n"1,5","2,0",eee\n',
    ],
)
def test_delimited_dialects_parse_to_the_same_label(tmp_path, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    assert read_labels(str(path)) == [Label(Span(1.5, 2.0), "uh", "eee")]


@pytest.mark.parametrize("text", ["1.5 2 eem\n2 2.5 s\n", "15000000 20000000 eem\n2e7 2.5e7 s\n"])
def test_lab_times_parse_as_seconds_or_htk_units(tmp_path, text):
    (path := tmp_path / "a.lab").write_text(text)
    filler, phone = read_labels(str(path))
    assert (filler.kind, phone.kind) == ("um", "phone")
    assert (filler.span.start, phone.span.end) == pytest.approx((1.5, 2.5))


def test_spellings_map_to_classes():
    spellings = ["Uh,", "ee", "äh", "εε", "UM", "eem", "ähm", "hm", "mm", "mm-hm", "a", "m"]
    assert (
        list(map(classify_text, spellings)) == ["uh"] * 4 + ["um"] * 3 + ["mm"] * 2 + ["other"] * 3
    )


@pytest.mark.parametrize("line", ["n/a\t4.9\tuh", "NaN,4.9,um", "#REF!;4,9;ee", "about 4.5 4.9 uh"])
def test_malformed_first_label_is_not_skipped_as_title(tmp_path, line):
    (path := tmp_path / "a.txt").write_text(f"Lecture 3.1 labels\n# 1 2 uh\n{line}\n8 9 um\n")
    with pytest.raises(UnhemError, match="line 3"):
        read_labels(str(path))


def test_transcript_is_rejected_with_line_number(tmp_path):
    (path := tmp_path / "a.txt").write_text("1 2 uh\nGood morning, everyone\n")
    with pytest.raises(UnhemError, match=r"a\.txt can't be read as labels: line 2"):
        read_labels(str(path))


@pytest.mark.corpus
def test_textgrid_phones_are_distinguished_from_words():
    labels = read_labels(str(CORPUS_DIRECTORY / "english/phone-aligned/acoustic_corpus.TextGrid"))
    assert {label.kind for label in labels} == {"phone", "other", "uh", "um"}
    assert all(label.text in ("uh", "um") for label in labels if label.kind in ("uh", "um"))


@pytest.mark.corpus
def test_every_corpus_label_file_parses_or_raises_a_one_line_error():
    expected_rejected_names = {"phrase01.lab", "empty.vtt"}
    paths = [
        p
        for p in (CORPUS_DIRECTORY / "label-files").rglob("*.*")
        if not p.name.startswith("LICENSE")
    ]
    rejected_names = set()
    for path in paths:
        try:
            assert (
                read_labels(str(path), LabelVocabulary("en"))
                or "no_captions" in path.name
                or path.name.startswith(("invalid", "missing", "all_tiers"))
            )
        except UnhemError as error:
            rejected_names.add(path.name)
            assert "\n" not in str(error)  # noqa: PT017
    assert {
        name for name in rejected_names if not name.startswith(("invalid", "missing"))
    } == expected_rejected_names
    esps_labels = read_labels(str(CORPUS_DIRECTORY / "label-files/esps_emu/msajc003/msajc003.lab"))
    assert esps_labels[1] == Label(Span(0.187498, 0.256994), "phone", "V")


def write_elan_file(path, words, language=None):
    document = Eaf()
    document.add_tier("words")
    if language:
        document.tiers["words"][2]["LANG_REF"] = language
    for second, word in enumerate(words.split()):
        document.add_annotation("words", 1000 * second, 1000 * second + 500, word)
    document.to_file(str(path))
    return str(path)


def read_filler_texts(url, **vocabulary):
    labels = read_labels(url, LabelVocabulary(**vocabulary))
    return [label.text for label in labels if label.kind != "other"]


def test_um_and_er_are_not_fillers_in_german_word_tier(tmp_path):
    url = write_elan_file(tmp_path / "a.eaf", "er kommt äh um acht")
    assert read_filler_texts(url, language="de") == ["äh"]
    assert read_filler_texts(url, language="en-GB") == ["er", "äh", "um"]
    assert read_filler_texts(write_elan_file(tmp_path / "b.eaf", "er kommt äh um acht", "deu")) == [
        "äh"
    ]
    assert read_filler_texts(write_elan_file(tmp_path / "c.eaf", "er ist äh um acht")) == ["äh"]
    with pytest.raises(UnhemError, match="pass --language"):
        read_labels(url)


def test_custom_spelling_is_classified_as_filler(tmp_path):
    (path := tmp_path / "a.csv").write_text("1;2;Ovaj\n3;4;cough\n")
    assert read_filler_texts(str(path), fillers=(("ovaj", "uh"),)) == ["Ovaj"]


def test_captions_are_labels_only_with_word_level_timing(tmp_path):
    cue = "WEBVTT\n\n00:01.000 --> 00:01.400\n{}\n"
    (path := tmp_path / "a.vtt").write_text(cue.format("So, um, good morning"))
    assert find_label_file(str(tmp_path / "a.mp4")) is None
    path.write_text(cue.format("<v A>Um,</v>"))
    assert read_labels(find_label_file(str(tmp_path / "a.mp4"))) == [
        Label(Span(1, 1.4), "um", "Um,")
    ]


def test_commas_both_in_and_between_numbers_are_rejected(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,5,2,0,eee\n")
    with pytest.raises(UnhemError, match="line 1 has commas"):
        read_labels(str(path))


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.integers(1, 900)),
        max_size=5,
        unique_by=lambda p: p[0] // 2000,
    ),
    st.sampled_from(["\t", ";", " "]),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_rows_parse_identically_with_any_separators(
    tmp_path_factory, rows, delimiter, decimal_mark, newline, use_minutes
):
    def format_time(time_ms):
        text = (
            f"{time_ms // 60_000}:{time_ms % 60_000 / 1000:06.3f}"
            if use_minutes
            else f"{time_ms / 1000}"
        )
        return text.replace(".", decimal_mark)

    expected = sorted(
        (start // 2000 * 2000 + start % 999, duration_ms) for start, duration_ms in rows
    )
    lines = (
        delimiter.join((format_time(start), format_time(start + duration_ms), "UM"))
        for start, duration_ms in expected
    )
    (path := tmp_path_factory.getbasetemp() / "a.csv").write_bytes(newline.join(lines).encode())
    spans = [label.span for label in read_labels(str(path))]
    assert [(round(span.start * 1000), round(span.duration * 1000)) for span in spans] == expected


@given(
    st.text('019.,:;e# \t\n"\\-um', max_size=60),
    st.sampled_from([".txt", ".lab", ".srt", ".TextGrid", ".eaf"]),
)
def test_arbitrary_text_parses_or_raises_unhem_error(tmp_path_factory, text, suffix):
    (path := tmp_path_factory.getbasetemp() / f"any{suffix}").write_text(text)
    try:
        labels = read_labels(str(path))
    except UnhemError:
        return
    assert all(0 <= label.span.start <= label.span.end for label in labels)
