"""Recognition of caption and chat files, and of their recordings, by the platforms' file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from fpcore.filesystem import files
from fpcore.formats import languages

_SUPPORTED_EXTENSIONS = (".srt", ".vtt")
_UNSUPPORTED_EXTENSIONS = (
    ".ass", ".ssa", ".sbv", ".sub", ".ttml", ".dfxp", ".itt", ".scc", ".smi", ".sami"
)  # fmt: skip
_CHAT_NAME = re.compile(r"(^chat(_file)?|[._-]chat|newchat|^gmt[\d-]+_recording)\.txt$", re.I)
_UNSUPPORTED_TEXT_NAME = re.compile(
    r"(^meeting_saved_\w+|closed_caption|_captions_[^.]+)\.txt$", re.I
)
_GENERIC_NAME = re.compile(r"(audio_transcript|closed_caption)\.vtt|chat(_file)?\.txt", re.I)
# The text that is allowed between a recording's stem and the extension.
_INFIX = re.compile(
    r"(?P<code>[._-][a-z]{2,3}([_-][a-z0-9]{2,4})?|\.[^\W\d]+)?(\.(cc|sdh|forced|transcript))?"
    r"|[ _]?\((?P<name>[^\W\d]+)(\W\D*)?\)"
    r"|_captions(?P<panopto>_\D+)?"
    r"|newchat|[_-]chat",
    re.I,
)
# Zoom's and Panopto's.
_VIEW_SUFFIX = re.compile(r"(?<=_Recording)(_[a-z]+)?_\d+x\d+$|(?<=.)_default$", re.I)


def is_chat(name: str) -> bool:
    return bool(_CHAT_NAME.search(name)) and not _UNSUPPORTED_TEXT_NAME.search(name)


def can_be_retimed(name: str) -> bool:
    return name.lower().endswith(_SUPPORTED_EXTENSIONS) or is_chat(name)


def is_captions(name: str) -> bool:
    """Return whether `name` is a chat, or a caption file in any format."""
    return (
        can_be_retimed(name)
        or name.lower().endswith(_UNSUPPORTED_EXTENSIONS)
        or bool(_UNSUPPORTED_TEXT_NAME.search(name))
    )


def has_generic_name(name: str) -> bool:
    """Return whether Zoom uses `name` in every meeting's directory, for any recording's name."""
    return bool(_GENERIC_NAME.fullmatch(name))


def get_caption_suffix(recording_name: str, caption_name: str) -> str | None:
    """Return what follows the recording's stem in `caption_name`, such as ".en.vtt".

    Return None if the caption file isn't named after `recording_name`.
    """
    name = unicodedata.normalize("NFC", caption_name)
    for stem in map(_fold_case, _get_stems(recording_name)):
        suffix = name[len(stem) :]
        if not _fold_case(name).startswith(stem) or "." not in suffix:
            continue
        infix = _INFIX.fullmatch(suffix.rpartition(".")[0])
        if infix and (not infix["name"] or languages.parse_language(infix["name"])):
            return suffix
    return None


def parse_suffix_language(suffix: str) -> str | None:
    """Return the language code in a caption file's `suffix`, such as "en" for ".en.vtt"."""
    infix = _INFIX.fullmatch(suffix.rpartition(".")[0])
    if not infix:
        return None
    return languages.parse_language(infix["code"] or infix["name"] or infix["panopto"] or "")


def match_captions(
    recording_names: Iterable[str], caption_names: Iterable[str]
) -> dict[str, list[str]]:
    """Return the `caption_names` that are named after each of `recording_names`, chats last.

    The longest stem wins, since week3.old.srt belongs to week3.old.mp4, and then the exact case.
    """
    stems_by_key: dict[str, dict[str, str]] = defaultdict(dict)  # folded stem, recording: stem
    for recording in recording_names:
        for stem in _get_stems(recording):
            stems_by_key[_fold_case(stem)][recording] = stem
    candidates = []
    for name in caption_names:
        folded_name = _fold_case(name)
        for length in range(len(folded_name), 0, -1):
            stems = stems_by_key.get(folded_name[:length], {})
            suffixes = {
                each: suffix for each in stems if (suffix := get_caption_suffix(each, name))
            }
            if suffixes:
                exact_matches = [each for each in suffixes if name.startswith(stems[each])]
                for recording in exact_matches or suffixes:
                    rank = (-length, not exact_matches)
                    candidates.append((rank, name, recording, _fold_case(suffixes[recording])))
                break
    # Two files with the same suffix would have the same output path, so only the best is used.
    best_names: dict[tuple[str, str], str] = {}
    for _, name, recording, folded_suffix in sorted(candidates):
        best_names.setdefault((recording, folded_suffix), name)
    names_by_recording = defaultdict(list)
    for (recording, _), name in sorted(best_names.items(), key=lambda p: (is_chat(p[1]), p[1])):
        names_by_recording[recording].append(name)
    return dict(names_by_recording)


def _get_stems(recording_name: str) -> tuple[str, str]:
    """Return the recording's stem, and the stem that it shares with the platform's other views."""
    stem = files.strip_suffix(recording_name)
    return stem, _VIEW_SUFFIX.sub("", stem)


def _fold_case(name: str) -> str:
    """Return `name` case-folded, with the same length as its NFC form so that indices agree."""
    characters = unicodedata.normalize("NFC", name)
    return "".join(c.casefold() if len(c.casefold()) == 1 else c for c in characters)
