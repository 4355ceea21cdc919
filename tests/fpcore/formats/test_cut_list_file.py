import json

import pytest

from fpcore import Cut, CutList, UnhemError
from fpcore.formats import cut_list_file

CUT_LIST = CutList(
    source='Εβδομάδα "3".mp4', duration=60.0, cuts=[Cut(start=1.0, end=1.5, score=0.9)]
)


def test_reformatted_cut_list_round_trips_as_unedited(tmp_path):
    (path := tmp_path / "a.json").write_text(
        json.dumps(json.loads(cut_list_file.serialize_cut_list(CUT_LIST)), indent=4)
    )
    file = cut_list_file.read_cut_list(str(path))
    assert (file.cut_list, file.is_edited) == (CUT_LIST, False)


@pytest.mark.parametrize(("old", "new"), [('"cut"', '"keep"'), ('"score"', '"why": "x", "score"')])
def test_content_change_marks_cut_list_as_edited(tmp_path, old, new):
    (path := tmp_path / "a.json").write_bytes(
        cut_list_file.serialize_cut_list(CUT_LIST).replace(old.encode(), new.encode())
    )
    assert cut_list_file.read_cut_list(str(path)).is_edited


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_minimal_cut_list_requires_only_start_and_end(tmp_path, encoding):
    (path := tmp_path / "a.json").write_text('{"cuts": [{"start": 1, "end": 2}]}', encoding)
    file = cut_list_file.read_cut_list(str(path))
    assert (file.cut_list, file.is_edited) == (CutList(cuts=[Cut(start=1, end=2)]), True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"cuts": [{"start": 3, "end": 2}]}', "cut 1: it ends at 2.0, before its start"),
        ('{"cuts": [{"start": 1, "end": 2}, {"start": 3}]}', "cut 2, end: Field required"),
        ('{"cuts": [{"start": 1, "end": NaN}]}', "cut 1, end"),
        ('{"cuts": [{"start": 1, "end": 2, "action": "kep"}]}', "cut 1, action"),
        ('{"cuts": [{"start": 1, "end": 2, "acton": "keep"}]}', "acton"),
        ('{"format": 2, "cuts": []}', "upgrade unhem"),
        ('{"cuts": [', "not valid JSON"),
        ("[]", "should look like"),
    ],
)
def test_invalid_cut_list_is_rejected_with_error_location(tmp_path, text, message):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(UnhemError, match=message):
        cut_list_file.read_cut_list(str(path))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"cuts": [{"start": "1:02.5", "end": "0:01:03"}]}'),
        ("a.txt", "1:02.5\t63\tum\n70\t71\tum (keep)\n"),
        ("a.csv", "\ufeffMy cuts\r\nStart;End;Action\r\n62,5;1:03;Cut\r\n70;71;keep\r\n;;\r\n"),
    ],
)
def test_times_parse_with_hours_and_minutes(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    assert [
        (span.start, span.end)
        for span in cut_list_file.read_cut_list(str(path)).cut_list.get_spans("cut")
    ] == [(62.5, 63)]
