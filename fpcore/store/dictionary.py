"""The data dictionary: `python -m fpcore.store.dictionary > docs/tables.md`."""

import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from fpcore.store.artifacts import ARTIFACTS
from fpcore.store.schemas import TABLES

_INTRODUCTION = """# Data dictionary

These are the tables of [the store](store.md). That page says how to fill them and how to open them.

- Every table has the column `recording`, by which you can join them. It is a hash of the file.
- Times are seconds in the original recording.
- A missing value is NULL, never NaN.

`python -m fpcore.store.dictionary` writes this page. Each column's unit and meaning are also in its
Parquet metadata."""
_TABLE_DESCRIPTIONS = {
    "lectures": """
One row for each lecture, with its current state. A lecture of [several files](views.md) is
listed under its main file. The states are [explained for operators](operators.md#states).""",
    "recordings": """
One row for each recording. Copies of a file are one recording.""",
    "fillers": """
One row for each audio event that may be a filler, according to the model that was last used on the
recording. Scores go down to 0.02, so that you can draw precision-recall curves. To count fillers,
leave out the low scores, as the [example query](store.md#reading-them) does.""",
    "cuts": """
One row for each entry of the last [cut list](cut-lists.md) that unhem proposed. People's decisions
are not applied here.""",
    "labels": """
One row for each label in a recording's [label file](training.md#labels), and one for each decision
on the review page. If a recording has rows of the kind `labelled`, only those segments of it were
labelled.""",
    "audio_frames": """
One row for each 10 ms of audio, with the features of the [`gmm` detector](training.md#gmm)
(Tsiaras et al.).""",
    "prosody": """
One row for each 10 ms of audio, with the features of the [`prosody` detector](training.md#prosody)
(Reichel et al.). They measure how much the speech changes at that moment, which is called the
*boundary*.

- Each feature is computed on three *contours*: pitch (`f0_`), energy (`en_`) and speaking rate
  (`plsr_`).
- The *window* has two halves: the last half second of speech before the boundary, and the half
  second after it.
- Each half's *own line* is a straight line fitted to the contour in that half. The *joint line* is
  fitted to the whole window. Each half also has a cubic fit.
- *RMS* is the root-mean-square distance between two curves.""",
    "video_frames": """
One row for each video frame that unhem has scanned for handwriting.
[The video gate](gate.md#how-it-finds-writing) explains m(t), n(t) and p(t).""",
    "train_sets": """
One row for each model that you trained and each recording that it was trained on. Training a model
again replaces its rows.""",
}


def _format_columns(schema: pa.Schema) -> Iterator[str]:
    """Yield table lines. A numbered series, and a feature's version for each contour, share one."""
    lines = defaultdict(list)
    for field in schema:
        family = re.sub(r"(?<=^mfcc_)\d+|^(f0|en|plsr)(?=_)", "", field.name)
        unit_and_description = (field.metadata[key].decode() for key in (b"unit", b"description"))
        lines[family, str(field.type).replace("item: ", ""), *unit_and_description].append(
            f"`{field.name}`"
        )
    for (_, type_name, unit, description), names in lines.items():
        name_list = ", ".join(names) if len(names) <= 3 else f"{names[0]} to {names[-1]}"
        yield f"| {name_list} | `{type_name}` | {unit} | {description} |"


def format_dictionary() -> str:
    sections = [_INTRODUCTION]
    for name in sorted(TABLES, key=list(_TABLE_DESCRIPTIONS).index):
        header = ["| Column | Type | Unit | Meaning |", "|---|---|---|---|"]
        sections += [f"## `{name}`", _TABLE_DESCRIPTIONS[name].strip()]
        sections.append("\n".join([*header, *_format_columns(TABLES[name])]))
    cache_rows = [
        f"| `{name}` | {artifact.description} | {f'`{artifact.table}`' if artifact.table else ''} |"
        for name, artifact in ARTIFACTS.items()
    ]
    sections += ["## The cache", "These directories below `cache/` are internal, and may change."]
    sections.append(
        "\n".join(["| Directory | Holds | Published as |", "|---|---|---|", *cache_rows])
    )
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(format_dictionary())
