"""The review server's address and secrets."""

import os
from urllib.parse import urlsplit

from fpcore.core.errors import UsageError

EVERYONE = "*"  # the lecturer name of an operator's link
SECRET_VARIABLE = "UNHEM_REVIEW_SECRET"
PROXY_SECRET_VARIABLE = "UNHEM_PROXY_SECRET"
_MIN_SECRET_LENGTH = 32


def parse_origin(url: str) -> str:
    """Return `url` as a browser sends it in the `Origin` header."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise UsageError(
            "the review page's address must be like https://review.example.edu, with no path"
        )
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


def read_secret(variable: str) -> str:
    if len(secret := os.environ.get(variable, "")) < _MIN_SECRET_LENGTH:
        raise UsageError(
            f"set {variable} to {_MIN_SECRET_LENGTH} or more random characters, such as from "
            "`openssl rand -hex 32`"
        )
    return secret
