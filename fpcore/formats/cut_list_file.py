"""Cut list files. The checksum identifies the version that unhem wrote, and reveals edits."""

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from fpcore.core.cut_list import Action, Cut, CutList
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.formats.labels import delimited

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv")
_TIME_FIELDS = ("start", "end", "filler_start", "filler_end")
_ACTION_SUFFIX = re.compile(r" ?\((\w+)\)$")


@dataclass(frozen=True)
class CutListFile:
    cut_list: CutList
    checksum: str | None  # as the file states it
    is_edited: bool  # a user wrote or changed it
    content: dict[str, Any]  # includes the fields that a user added


def compute_checksum(cut_list: CutList) -> str:
    return hash_values(cut_list.model_dump(exclude_none=True))


def is_hash(*values: object) -> bool:
    return all(isinstance(value, str) and re.fullmatch("[0-9a-f]{32}", value) for value in values)


def serialize_cut_list(cut_list: CutList, replacing: CutListFile | None = None) -> bytes:
    """Return JSON with one line for each cut, and the user's own fields from `replacing`."""
    content = cut_list.model_dump(exclude_none=True)
    cut_rows = content.pop("cuts")
    if replacing:
        content |= _omit_fields(replacing.content, {*CutList.model_fields, "checksum"})
        user_fields = {}
        for cut, row in zip(replacing.cut_list.cuts, replacing.content["cuts"], strict=True):
            user_fields[cut.filler] = user_fields[cut.span] = _omit_fields(row, Cut.model_fields)
        for cut, row in zip(cut_list.cuts, cut_rows, strict=True):
            row |= user_fields.get(cut.filler) or user_fields.get(cut.span, {})
    content["checksum"] = compute_checksum(cut_list)
    header = [f" {_to_json(name)}: {_to_json(value)}," for name, value in content.items()]
    body = ",".join(f"\n  {_to_json(row)}" for row in cut_rows)
    text = "\n".join(["{", *header, f' "cuts": [{body}\n ]', "}\n"])
    # A file name that is not valid Unicode becomes a JSON escape.
    return text.encode(errors="backslashreplace")


def _omit_fields(fields: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def read_cut_list(url: str) -> CutListFile:
    try:
        data = files.read_bytes(url)
    except OSError as error:
        raise UnhemError(
            f"{files.get_name(url)} can't be opened: {files.describe_os_error(error)}"
        ) from None
    return parse_cut_list(data, files.get_name(url))


def parse_cut_list(data: bytes, file_name: str) -> CutListFile:
    has_table_suffix = file_name.lower().endswith(_TABLE_SUFFIXES)
    try:
        if has_table_suffix and not data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{"):
            content: Any = {"cuts": _parse_table(data)}
        else:
            content = _parse_json(data)
        cut_list = CutList.model_validate(content)
    except ValidationError as error:
        cause = format_validation_error(error)
        raise UnhemError(f"{file_name} is not a valid cut list: {cause}") from None
    except UnicodeError:
        raise UnhemError(f"{file_name} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        expected = "a cut list" if has_table_suffix else "valid JSON"
        raise UnhemError(f"{file_name} is not {expected}: {error}") from None
    checksum = content.pop("checksum", None)
    is_edited = checksum != hash_values(content)
    return CutListFile(cut_list, checksum if is_hash(checksum) else None, is_edited, content)


def _parse_json(data: bytes) -> Any:
    content = json.loads(data)
    if isinstance(content, dict) and isinstance(content.get("cuts"), list):
        for cut in content["cuts"]:
            for name in _TIME_FIELDS:
                if isinstance(cut, dict) and isinstance(cut.get(name), str):
                    cut[name] = _parse_time(cut[name])
    return content


def _parse_time(text: str) -> float | str:
    """Return seconds, or `text` if it is invalid, so that validation reports its position."""
    seconds = delimited.parse_seconds(text.strip())
    return text if seconds is None else seconds


def _parse_table(data: bytes) -> list[dict[str, Any]]:
    """Parse unhem's CSV export, or labels such as Audacity's, where "um (keep)" has an action."""
    rows = list(delimited.parse_named_rows(data))
    if rows and {"start", "end", "action"} <= rows[0].keys():
        numeric_fields = (*_TIME_FIELDS, "score")
        return [
            {
                name: _parse_time(value) if name in numeric_fields else value
                for name, value in row.items()
                if value or name == "action"
            }
            for row in rows
        ]
    (tier,) = delimited.parse_table(data)
    cuts = []
    for span, text in tier.entries:
        label, action = text, "cut"
        if match := _ACTION_SUFFIX.search(text):
            label, action = text[: match.start()], match[1]
            if action.lower() not in get_args(Action):
                raise ValueError(f'the label "{text}" should end in (cut), (mute) or (keep)')
        cuts.append(
            {"start": span.start, "end": span.end, "label": label or None, "action": action}
        )
    return cuts


def format_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    message = detail["msg"].removeprefix("Value error, ")
    match detail["loc"]:
        case ("cuts", int(index), *field):
            return f"cut {index + 1}{''.join(f', {name}' for name in field)}: {message}"
        case ("format",):
            return f"it has format {detail['input']!r} and this unhem reads format 1; upgrade unhem"
        case (field,):
            return f"{field}: {message}"
    return 'it should look like {"cuts": [{"start": 1.5, "end": 2.0}]}'
