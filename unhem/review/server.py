"""The routes. A request names a lecture by its id in the store, never by a path."""

import mimetypes
import socket
from dataclasses import asdict
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Literal, Self

import uvicorn
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fpcore import pipeline
from fpcore.core.errors import Diagnostic, UnhemError, UsageError
from fpcore.core.options import DEFAULT_MODEL, ExportFormat
from fpcore.core.timeline import Span
from fpcore.decisions.log import Decision
from fpcore.execution.context import ExecutionContext, create_local_context
from fpcore.filesystem import files
from fpcore.formats import cut_list_file, exports
from fpcore.formats.text import sanitize_text
from fpcore.lectures import review_service
from fpcore.lectures.playback import LecturePlayback, list_rendered_outputs
from fpcore.lectures.review import MAX_OVERSHOOT_SECONDS, load_review
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures, load_lecture
from unhem.review import responses
from unhem.review.access import AuthConfig, Principal
from unhem.review.messages import format_for_web, hide_directories
from unhem.review.middleware import HEALTH_PATH, authenticate_request
from unhem.review.overview import serialize_overview
from unhem.review.ranges import create_attachment_headers, create_range_response
from unhem.review.rendering import RenderStatus, start_rendering

_STATIC_DIRECTORY = Path(__file__).parent / "static"
# Else Python asks the Windows registry, where other programs leave types that browsers refuse.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_BINARY = "application/octet-stream"
_WRITING_SCAN_SECONDS = 2
_adaptation_lock = Lock()


def _get_visitor(request: Request) -> Any:
    return request.state.visitor


CurrentVisitor = Annotated[Principal, Depends(_get_visitor)]
SegmentIndex = Annotated[int, Query(ge=0, le=10_000)]
FileIndex = Annotated[int, Query(ge=0)]  # 0 is the main file
RangeHeader = Annotated[str | None, Header(alias="range")]


class DecisionRequest(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    verdict: Literal["cut", "mute", "keep"]
    start: float = Field(ge=0)
    end: float
    filler_start: float = Field(ge=0)
    filler_end: float
    label: str | None = Field(default=None, max_length=200)
    score: float | None = None

    @model_validator(mode="after")
    def _check_duration(self) -> Self:
        if self.end <= self.start or self.filler_end <= self.filler_start:
            raise ValueError("a cut must end after it starts")
        return self


def create_app(context: ExecutionContext, access: AuthConfig) -> FastAPI:
    app, store = FastAPI(openapi_url=None), context.store
    app.middleware("http")(partial(authenticate_request, access, store))
    render_statuses: dict[str, RenderStatus] = {}  # the last one of each lecture
    for suffix, content_type in _CONTENT_TYPES.items():
        mimetypes.add_type(content_type, suffix)

    @app.exception_handler(UnhemError)
    @app.exception_handler(OSError)
    def handle_error(request: Request, error: UnhemError | OSError) -> Response:
        if isinstance(error, OSError):
            cause = f"the server can't read or write a file: {files.describe_os_error(error)}"
            diagnostic = Diagnostic("storage", cause)
        else:
            diagnostic = error.diagnostic
        detail = sanitize_text(format_for_web(diagnostic, _get_visitor(request)))
        return JSONResponse({"detail": detail, "code": diagnostic.code}, 409)

    def require_lecture(id: str, visitor: CurrentVisitor) -> Lecture:
        lecture = load_lecture(id, store) if cut_list_file.is_hash(id) else None
        if not (lecture and lecture.files and visitor.may_open(lecture.lecturer)):
            raise HTTPException(404, "there is no such lecture here")
        return lecture

    def require_take(take: str, stored: Annotated[Lecture, Depends(require_lecture)]) -> Lecture:
        """Check the take that the page displays, since the file may have been replaced."""
        lecture = pipeline.open_lecture(stored, context)
        if lecture.main.take.id != take:
            raise review_service.create_replaced_error()
        return lecture

    def is_rendering(lecture_id: str) -> bool:
        return lecture_id in render_statuses and not render_statuses[lecture_id].finished

    def create_export(
        lecture: Lecture, export_format: ExportFormat, index: int, every_cut: bool
    ) -> tuple[str, exports.ExportResult]:
        playback = LecturePlayback(lecture, context)
        cuts = load_review(lecture, store).get_file_cuts(playback.get_file(index))
        recording = playback.load_recording(index)
        suffix, write = exports.FORMATS[export_format]
        result = write(exports.ExportInput.from_recording(recording, cuts, every_cut))
        return files.strip_suffix(recording.name) + suffix, result

    stored_lecture, displayed_lecture = Depends(require_lecture), Depends(require_take)

    @app.api_route(HEALTH_PATH, methods=["GET", "HEAD"])
    def check_health() -> Response:
        try:
            files.read_bytes(store.marker_url)
        except Exception:
            return PlainTextResponse("the store can't be read", 503)
        return PlainTextResponse("ok")

    @app.get("/")
    @app.get("/lectures/{id}")
    def get_page() -> Response:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    @app.get("/api/lectures")
    def get_overview(
        visitor: CurrentVisitor, search: str = "", limit: Annotated[int, Query(ge=1)] = 100
    ) -> Response:
        overview = serialize_overview(search, limit, visitor, store)
        for summary in overview["lectures"]:
            summary["rendering"] = is_rendering(summary["id"])
        return JSONResponse(overview)

    @app.get("/api/lectures/{id}")
    def get_lecture(visitor: CurrentVisitor, lecture: Lecture = stored_lecture) -> Response:
        lecture = pipeline.open_lecture(lecture, context, find_sidecars=True)
        content = responses.serialize_media(LecturePlayback(lecture, context))
        content |= responses.serialize_review(load_review(lecture, store), visitor, store)
        return JSONResponse(content | {"rendering": is_rendering(lecture.id)})

    @app.get("/api/lectures/{id}/cuts")
    def get_cuts(visitor: CurrentVisitor, lecture: Lecture = displayed_lecture) -> Response:
        content = responses.serialize_review(load_review(lecture, store), visitor, store)
        return JSONResponse(content | {"rendering": is_rendering(lecture.id)})

    @app.get("/api/lectures/{id}/words")
    def get_words(lecture: Lecture = displayed_lecture) -> Response:
        return JSONResponse(responses.serialize_words(LecturePlayback(lecture, context)))

    @app.post("/api/lectures/{id}/decisions")
    def add_decision(
        body: DecisionRequest, visitor: CurrentVisitor, lecture: Lecture = displayed_lecture
    ) -> Response:
        if max(body.end, body.filler_end) > lecture.main.duration + MAX_OVERSHOOT_SECONDS:
            raise HTTPException(422, "a cut can't reach past the end of the recording")
        review = review_service.add_decision(lecture, Decision(**body.model_dump()), store)
        return JSONResponse(responses.serialize_review(review, visitor, store))

    @app.post("/api/lectures/{id}/undo")
    def undo_decision(
        visitor: CurrentVisitor,
        subject: Annotated[str | None, Body(embed=True)] = None,
        lecture: Lecture = displayed_lecture,
    ) -> Response:
        review, undone = review_service.undo_decision(lecture, subject, store)
        content = responses.serialize_review(review, visitor, store)
        return JSONResponse({"undone": undone and asdict(undone)} | content)

    @app.get("/api/lectures/{id}/outline")
    def get_envelope(lecture: Lecture = displayed_lecture) -> Response:
        return Response(LecturePlayback(lecture, context).load_envelope(), media_type=_BINARY)

    @app.get("/api/lectures/{id}/sound")
    def get_audio(piece: SegmentIndex, lecture: Lecture = displayed_lecture) -> Response:
        start = piece * responses.AUDIO_SEGMENT_SECONDS
        span = Span(start, start + responses.AUDIO_SEGMENT_SECONDS)
        return Response(LecturePlayback(lecture, context).decode_speech(span), media_type=_BINARY)

    @app.get("/api/lectures/{id}/writing")
    def get_writing(
        at_time: Annotated[float | None, Query(ge=0, le=100_000)] = None,
        lecture: Lecture = displayed_lecture,
    ) -> Response:
        span = None if at_time is None else Span(at_time, at_time).pad(_WRITING_SCAN_SECONDS)
        spans = LecturePlayback(lecture, context).list_writing_spans(span)
        return JSONResponse([(each.start, each.end) for each in spans])

    @app.get("/api/lectures/{id}/media")
    def get_media(
        byte_range: RangeHeader = None, view: FileIndex = 0, lecture: Lecture = displayed_lecture
    ) -> Response:
        return create_range_response(
            LecturePlayback(lecture, context).load_recording(view).media_url, byte_range, {}
        )

    @app.post("/api/lectures/{id}/render")
    def approve_and_render(
        edits: Annotated[str, Body(embed=True)],
        visitor: CurrentVisitor,
        lecture: Lecture = displayed_lecture,
    ) -> Any:
        lecture = pipeline.open_lecture(lecture, context, find_sidecars=True)
        review = review_service.approve_lecture(lecture, edits, store)
        render_statuses[lecture.id] = start_rendering(review, context)
        return get_render_status(visitor, lecture)

    @app.get("/api/lectures/{id}/render")
    def get_render_status(visitor: CurrentVisitor, lecture: Lecture = stored_lecture) -> Any:
        status = render_statuses.get(lecture.id)
        return status and status.to_response(visitor)

    @app.get("/api/lectures/{id}/download/recording")
    def download_output(
        byte_range: RangeHeader = None, view: FileIndex = 0, lecture: Lecture = stored_lecture
    ) -> Response:
        output = LecturePlayback(lecture, context).get_file(view).output
        if output not in list_rendered_outputs(lecture, store):
            raise UnhemError(f"{lecture.main.name} isn't rendered yet")
        return create_range_response(
            output, byte_range, create_attachment_headers(files.get_name(output))
        )

    @app.get("/api/lectures/{id}/download/cuts")
    def download_cut_list(view: FileIndex = 0, lecture: Lecture = displayed_lecture) -> Response:
        file = LecturePlayback(lecture, context).get_file(view)
        data = cut_list_file.serialize_cut_list(load_review(lecture, store).get_file_cuts(file))
        return Response(
            data, 200, create_attachment_headers(files.get_name(file.cut_list)), "application/json"
        )

    @app.get("/api/lectures/{id}/download/{kind}")
    def download_export(
        kind: ExportFormat,
        view: FileIndex = 0,
        every_cut: bool = False,
        lecture: Lecture = displayed_lecture,
    ) -> Response:
        name, result = create_export(lecture, kind, view, every_cut)
        return Response(result.data, 200, create_attachment_headers(name), _BINARY)

    @app.get("/api/lectures/{id}/notes/{kind}")
    def get_export_notes(
        kind: ExportFormat,
        visitor: CurrentVisitor,
        view: FileIndex = 0,
        every_cut: bool = False,
        lecture: Lecture = displayed_lecture,
    ) -> Any:
        _, result = create_export(lecture, kind, view, every_cut)
        return [format_for_web(note, visitor) for note in result.warnings]

    @app.get("/api/lectures/{id}/adaptation")
    def get_adaptation_status(lecture: Lecture = stored_lecture) -> Any:
        from fpcore.model_training.adaptation import get_adaptation_status  # slow to import

        return get_adaptation_status(lecture.lecturer, store) if lecture.lecturer else None

    @app.post("/api/lectures/{id}/adaptation")
    def start_adaptation(visitor: CurrentVisitor, lecture: Lecture = stored_lecture) -> str:
        from fpcore.model_training.adaptation import adapt_model

        if not lecture.lecturer:
            raise UnhemError("this lecture has no lecturer to learn from")
        with _adaptation_lock:
            return hide_directories(
                adapt_model(lecture.lecturer, DEFAULT_MODEL, context).value, visitor
            )

    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    return app


def run_server(store: Store, access: AuthConfig, host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"{host}:{port} can't be used ({error.strerror}); pass --port") from None
    list_lectures(store)  # fills the cache of records, so that the first request is fast
    with create_local_context(store) as context:
        config = uvicorn.Config(
            create_app(context, access),
            log_level="warning",
            access_log=False,  # it would contain the links' tokens
            timeout_graceful_shutdown=2,
        )
        url = access.url or f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"Review at {url}", flush=True)
        uvicorn.Server(config).run([listener])
