"""Retiming of Zoom's chat. A message has a time, a sender and a recipient, and then its lines."""

import re

from fpcore.core.timeline import TimeMap
from fpcore.formats.captions.cue_parser import LINE

_BOM = "\ufeff"
_MESSAGE_START = re.compile(r"(?:\A|(?<=[\r\n]))(?=(?:[\d/.-]{8,10} )?\d\d?:\d\d:\d\d\s)")
_MESSAGE = re.compile(r"(\d\d?):(\d\d):(\d\d)(?P<address>\s[^:\r\n]*):?(?P<body>.*)", re.S)
# Zoom translates the address. These are its words for "to" and "Everyone" in each language.
_PUBLIC_RECIPIENTS = (
    ("to", "everyone"),
    ("an", "alle"),
    ("à", "tout le monde"),
    ("a|para", "todos"),
    ("a", "tutti"),
    ("aan|naar", "iedereen"),
)
_PRIVATE_MARKER = re.compile(r"\([^()]*(priv|dire[ck]t)(?!or)[^()]*\)\s*:", re.I)
_QUOTATION = re.compile(r'["“„](.+?)(?:\.\.\.|…|["”“]|$)', re.M)
_MAX_OVERRUN_SECONDS = 5.0  # by which the last message may follow the end of the recording


def retime_chat(data: bytes, time_map: TimeMap) -> tuple[bytes, int]:
    """Return the public messages of the chat `data`, retimed, and the number of omitted ones.

    A message is public if it is explicitly addressed to everyone and quotes no omitted message.
    """
    text = data.decode(errors="surrogateescape")
    preamble, *messages = _MESSAGE_START.split(text.removeprefix(_BOM))
    if preamble.strip():
        raise ValueError("it isn't a chat as Zoom writes it, with a time before each message")
    output = [_BOM] if text.startswith(_BOM) else []
    omitted_texts: list[str] = []
    for entry in messages:
        message, unattributed_text = _split_unattributed_text(entry)
        match = _MESSAGE.match(message)
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3]) if match else 0
        if not match or seconds > time_map.duration + _MAX_OVERRUN_SECONDS:
            raise ValueError("its times are the time of day, or run past the end of the recording")
        quotation = _QUOTATION.search(match["body"])
        if (
            not _is_addressed_to_everyone(match["address"])
            or _PRIVATE_MARKER.search(message)
            or (quotation and any(quotation[1].strip() in other for other in omitted_texts))
        ):
            omitted_texts.append(match["body"] + unattributed_text)
            continue
        time = round(time_map.map_audio_time(seconds))
        output.append(f"{time // 3600:02}:{time // 60 % 60:02}:{time % 60:02}")
        output.append(message[match.start("address") :])
        if unattributed_text:
            omitted_texts.append(unattributed_text)
    return "".join(output).encode(errors="surrogateescape"), len(omitted_texts)


def _split_unattributed_text(entry: str) -> tuple[str, str]:
    """Split `entry` before its first continuation line that isn't indented with a tab.

    That line may start a private message whose header has an unknown format.
    """
    lines = LINE.findall(entry)
    for index, line in enumerate(lines[1:], 1):
        if line.strip() and not line.startswith("\t"):
            return "".join(lines[:index]), "".join(lines[index:])
    return entry, ""


def _is_addressed_to_everyone(address: str) -> bool:
    """Return whether `address`, such as "From A to Everyone", has no other possible recipient."""
    words = " ".join(address.casefold().split())
    for preposition, everyone in _PUBLIC_RECIPIENTS:
        if match := re.fullmatch(rf"(.+) (?:{preposition}) {everyone}", words):
            # In "From A to B to Everyone", the recipient may be named "B to Everyone".
            return not re.search(rf" (?:to|{preposition}) ", match[1])
    return False
