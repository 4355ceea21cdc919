"""HTTP range responses for a file on a local disk or on S3."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from urllib.parse import quote

from fastapi.responses import Response, StreamingResponse

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text

_CHUNK_BYTES = 1 << 20
# A fixed list, so that no file is ever served as HTML.
_MEDIA_TYPES = {
    ".webm": "video/webm",
    ".mkv": "video/webm",
    ".ogg": "audio/ogg",
    ".mp3": "audio/mpeg",
}


def create_attachment_headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(sanitize_text(name), safe='')}"
    }


def create_range_response(url: str, range_header: str | None, headers: dict[str, str]) -> Response:
    if (stat := files.stat(url)) is None:
        raise UnhemError(f"{files.get_name(url)} no longer exists")
    start = 0
    end = size = stat.size
    headers = headers | {"Accept-Ranges": "bytes"}
    if match := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})|bytes=-(\d{1,18})", range_header or ""):
        start = int(match[1]) if match[1] else max(0, size - int(match[3]))
        end = min(size, int(match[2]) + 1) if match[2] else size
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"

    def read_chunks() -> Iterator[bytes]:
        for offset in range(start, end, _CHUNK_BYTES):
            yield files.get_filesystem(url).cat_file(url, offset, min(offset + _CHUNK_BYTES, end))

    media_type = _MEDIA_TYPES.get(PurePath(url).suffix.lower(), "video/mp4")
    headers["Content-Length"] = str(end - start)
    return StreamingResponse(read_chunks(), 206 if match else 200, headers, media_type)
