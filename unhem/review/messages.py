"""Formats the library's diagnostics for a user who has the page and no command line."""

import re

from fpcore.core.errors import Diagnostic
from unhem.review.access import Principal

# Up to the last separator, since a directory's name may contain anything.
_DIRECTORY = re.compile(r"""(?<![^\s'"(])(?:s3://|/(?!\s)|[A-Za-z]:[\\/]|\\\\)(?:.*[/\\])?""")
_PAGE_REMEDIES = {
    "held": "approve it to publish it",
    "unconfirmed_redactions": "make them again if they are needed, and approve it",
    "opencast_settings": "then choose the export “Opencast, every cut”",
    "chat_not_requested": "",
}
_OPERATOR_REMEDIES = {
    "output_conflict": "move that file away",
    "stale_captions": "move that file away",
    "list_mismatch": "move that file away",
    "wrong_output_directory": "give it another output directory",
    "cut_outside_main": "clean the two files apart",
}


def format_for_web(diagnostic: Diagnostic, visitor: Principal) -> str:
    """Return the message with a remedy that fits the page. Only an operator sees directories."""
    remedy = _PAGE_REMEDIES.get(diagnostic.code, diagnostic.remedy)
    if action := _OPERATOR_REMEDIES.get(diagnostic.code):
        request = "" if visitor.is_operator else "ask whoever runs unhem for you to "
        remedy = f"{request}{action}, then render again"
    message = Diagnostic(diagnostic.code, diagnostic.cause, remedy).message
    return hide_directories(message, visitor)


def hide_directories(text: str, visitor: Principal) -> str:
    return text if visitor.is_operator else _DIRECTORY.sub("", text)
