"""The JSON that the page gets about one lecture."""

from dataclasses import asdict
from typing import Any

from fpcore.core.options import ExportFormat, Strength
from fpcore.core.timeline import TimeMap
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.playback import SAMPLE_RATE_HZ, LecturePlayback, list_rendered_outputs
from fpcore.lectures.review import Review, load_review
from fpcore.lectures.status import refresh_status
from fpcore.models.registry import find_model
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture
from unhem.review.access import Principal
from unhem.review.messages import format_for_web
from unhem.review.words import get_cut_contexts, read_transcript

AUDIO_SEGMENT_SECONDS = 10


def serialize_summary(lecture: Lecture, visitor: Principal, store: Store) -> dict[str, Any]:
    """Return the fields that both the overview and the lecture's page show."""
    status = lecture.status
    rendered_urls = list_rendered_outputs(lecture, store)
    outputs = [
        {
            "name": sanitize_text(files.get_name(file.output)),
            "path": sanitize_text(file.output if visitor.is_operator else file.mirrored_output),
            "exists": file.output in rendered_urls,
        }
        for file in lecture.files
    ]
    return {
        "id": lecture.id,
        "name": lecture.main.name,
        "course": lecture.course and sanitize_text(lecture.course),
        "lecturer": lecture.lecturer and sanitize_text(lecture.lecturer),
        "date": lecture.date and str(lecture.date),
        "duration": lecture.main.duration or None,
        "state": status.state,
        "found": status.found,
        "cut": status.cut,
        "saved": status.saved,
        "error": status.error and sanitize_text(format_for_web(status.error, visitor)),
        "warnings": [
            {"code": warning.code, "message": sanitize_text(format_for_web(warning, visitor))}
            for warning in status.warnings
        ],
        "mutes": lecture.options.mute,
        "outputs": outputs,
    }


def serialize_review(review: Review, visitor: Principal, store: Store) -> dict[str, Any]:
    """Return the summary, with the fields that a decision can change."""
    lecture, cuts, decisions = review.lecture, review.cuts, review.log.active_decisions
    # From the plan, so that a decision does not move its cut in the list to check.
    word_risks = {c.filler: c.word_probability for c in review.plan.cuts if c.action != "keep"}
    return serialize_summary(refresh_status(lecture, store), visitor, store) | {
        "take": lecture.main.take.id,
        "cuts": [
            cut.model_dump()
            | {"filler_start": cut.filler.start, "filler_end": cut.filler.end, "kind": cut.kind}
            | {"word_risk": word_risks.get(cut.filler)}
            for cut in cuts.cuts
        ],
        "edits": review.approval_token,
        "saved": TimeMap(cuts.get_spans("cut"), lecture.main.duration).removed_seconds,
        "held": review.is_held,
        "can_undo": bool(decisions or review.pending_decisions),
        "last": decisions[-1].id if decisions and not review.pending_decisions else None,
    }


def serialize_media(playback: LecturePlayback) -> dict[str, Any]:
    """Return the fields that stay the same while the page is open."""
    model = find_model(playback.lecture.options.model, playback.context.store)
    return {
        "views": [
            {"number": index, "name": file.name} | asdict(file.sync)
            for index, file, _ in playback.list_videos()
        ],
        # A cut below this score is one that the gentlest strength would not make.
        "min_confident_score": model.cut_scores.get(Strength.GENTLE) or 1.0,
        "sound": {"rate": SAMPLE_RATE_HZ, "seconds": AUDIO_SEGMENT_SECONDS},
        "formats": list(ExportFormat),
    }


def serialize_words(playback: LecturePlayback) -> list[dict[str, Any]]:
    """Return the words around each cut, from the first of the lecture's files with captions."""
    lecture = playback.lecture
    transcripts = (
        read_transcript({sidecar.url: sidecar.signature for sidecar in file.sidecars}, file.sync)
        for file in lecture.files
    )
    if not (transcript := next(filter(None, transcripts), None)):
        return []
    cuts = load_review(lecture, playback.context.store).cuts.cuts
    contexts = get_cut_contexts(cuts, transcript, playback.load_envelope(), lecture.main.duration)
    return [
        {"filler_start": cut.filler.start, "filler_end": cut.filler.end, "words": words}
        for cut, words in zip(cuts, contexts, strict=True)
        if words
    ]
