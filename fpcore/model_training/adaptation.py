"""Fits a lecturer's adapter, a linear correction of the base model, to their decisions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.name_matching import normalize_name
from fpcore.decisions.log import Decision
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.model_training.train_set import load_training_decisions, merge_review_labels
from fpcore.models import adapters
from fpcore.models.registry import Model, find_model, load_hard_negatives
from fpcore.stages.features import FeaturesRef, create_features_ref, extract_features
from fpcore.stages.ingest import ingest_recording, load_cached_recording
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures
from fpcore.store.parquet import is_valid_parquet

if TYPE_CHECKING:  # these import scikit-learn, which would slow down `get_adaptation_status`
    from fpcore.model_training.embeddings import EmbeddingsRef
    from fpcore.model_training.validation import CutErrorCounts

MIN_DECISION_COUNT = 20
DecisionsById = dict[str, tuple[Decision, Lecture]]


@dataclass(frozen=True)
class AdaptationStatus:
    decisions: int  # on fillers, made on the review page
    needed: int


def _list_lecturer_lectures(lecturer: str, store: Store) -> list[Lecture]:
    lecturer_key = normalize_name(lecturer)
    return [
        lecture
        for lecture in list_lectures(store)
        if lecture.main.take.id and normalize_name(lecture.lecturer or "") == lecturer_key
    ]


def _load_decisions(lectures: Sequence[Lecture], store: Store) -> DecisionsById:
    """Return the decisions by id, so that one which several logs have counts once."""
    return {
        decision.id: (decision, lecture)
        for lecture in lectures
        for decision in load_training_decisions(lecture, store)
    }


def get_adaptation_status(lecturer: str, store: Store) -> AdaptationStatus:
    """Count the decisions of `lecturer`, without reading a recording or a model."""
    return AdaptationStatus(
        len(_load_decisions(_list_lecturer_lectures(lecturer, store), store)), MIN_DECISION_COUNT
    )


def adapt_model(lecturer: str, base_model: str, context: ExecutionContext) -> StageResult[str]:
    """Fit a correction of `base_model`, and return a message with the result."""
    store = context.store
    default = find_model(base_model, store)
    if not (lectures := _list_lecturer_lectures(lecturer, store)):
        raise UnhemError(f"the store has no lecture by {lecturer}; clean some with --lecturer")
    if len(decisions_by_id := _load_decisions(lectures, store)) < MIN_DECISION_COUNT:
        return StageResult(f"{lecturer}: {_format_shortfall(len(decisions_by_id))}", cached=True)
    decisions_key = hash_values(default.digest, sorted(decisions_by_id))
    # This also keeps a rollback in effect until there are new decisions.
    if any(version.taught == decisions_key for version in adapters.list_versions(lecturer, store)):
        return StageResult(f"{lecturer}: no new decisions since the last training.", cached=True)
    embeddings = list(_iterate_embeddings(decisions_by_id, default, context))
    count = sum(count for _, count in embeddings)
    missing_count = len(decisions_by_id) - count
    suffix = f" {missing_count} more are on recordings that are gone." if missing_count else ""
    if count < MIN_DECISION_COUNT:
        return StageResult(f"{lecturer}: {_format_shortfall(count)}{suffix}", cached=True)
    version = adapters.AdapterVersion(
        lecturer=lecturer, base=default.digest, taught=decisions_key, about={"decisions": count}
    )
    result = _train_adapter(version, [encoded for encoded, _ in embeddings], default, context)
    return StageResult(f"{lecturer}: trained on {count} decisions.{suffix} {result}", cached=False)


def _format_shortfall(count: int) -> str:
    return f"{count} of the {MIN_DECISION_COUNT} decisions that training needs; review more cuts."


def _train_adapter(
    version: adapters.AdapterVersion,
    embeddings: Sequence[EmbeddingsRef],
    default: Model,
    context: ExecutionContext,
) -> str:
    from fpcore.detectors.neural.training import HardNegatives
    from fpcore.model_training.training import fit_adapter
    from fpcore.model_training.validation import validate_adapter

    fitted = fit_adapter(embeddings, version.lecturer, context)
    validation = validate_adapter(
        fitted, HardNegatives(**load_hard_negatives(default.name)), default.normal_cut_score
    )
    before, after = validation.default, validation.held_out
    if after.is_better_than(before):
        about = version.about | {"default": asdict(before), "held_out": asdict(after)}
        fields = {"correction": validation.correction, "about": about}
        adapters.append_version(version.model_copy(update=fields), context.store)
        return (
            f"In a test on them, the default model {_format_errors(before)}, "
            f"and the new one {_format_errors(after)}. "
            "The new one is used from now on."
        )
    if _roll_back_regressions(version.lecturer, default.name, embeddings, before, context.store):
        outcome = "The earlier own model cut sounds that should stay, so it is no longer used."
    else:
        outcome = "Nothing changes for now; more decisions may help."
    return f"The default model {_format_errors(before)}, and a new one did no better. {outcome}"


def _format_errors(errors: CutErrorCounts) -> str:
    def format_count(count: int, noun: str) -> str:
        return f"{count or 'no'} {noun}{'s' * (count != 1)}"

    wrong_cuts = format_count(errors.wrong_cuts, "wrong cut")
    missed_fillers = format_count(errors.left_in, "filler")
    return f"made {wrong_cuts} and left {missed_fillers} in"


def _roll_back_regressions(
    lecturer: str,
    base_model: str,
    embeddings: Sequence[EmbeddingsRef],
    default: CutErrorCounts,
    store: Store,
) -> bool:
    """Roll back each version with more wrong cuts than `default`. Return whether any was."""
    from fpcore.model_training.training import count_model_errors

    is_rolled_back = False
    while (model := find_model(base_model, store, lecturer)).correction:
        if count_model_errors(model, embeddings, store).wrong_cuts <= default.wrong_cuts:
            break
        adapters.append_version(adapters.AdapterVersion(lecturer=lecturer), store)
        is_rolled_back = True
    return is_rolled_back


def roll_back_adapter(lecturer: str, base_model: str, store: Store) -> str:
    base = find_model(base_model, store).digest
    if not adapters.find_active_version(lecturer, base, store):
        raise UnhemError(f"{lecturer} has no model of their own to roll back")
    adapters.append_version(adapters.AdapterVersion(lecturer=lecturer), store)
    active_model = (
        "their model before"
        if adapters.find_active_version(lecturer, base, store)
        else "the default model"
    )
    return f"{lecturer}: back to {active_model}."


def _iterate_embeddings(
    decisions_by_id: DecisionsById, default: Model, context: ExecutionContext
) -> Iterator[tuple[EmbeddingsRef, int]]:
    """Yield the embeddings and decision count of each recording whose audio is available."""
    from fpcore.model_training.embeddings import EmbeddingsRef, encode_labelled

    store = context.store
    features_by_key: dict[str, FeaturesRef] = {}
    decisions: dict[str, list[Decision]] = defaultdict(list)
    for lecture in {owner.id: owner for _, owner in decisions_by_id.values()}.values():
        if features := _find_features(lecture, default, context):
            # Copies of a file are one recording, or a fold would be tested on its training data.
            features_by_key.setdefault(features.key, features)
            decisions[features.key] += [
                d for d, owner in decisions_by_id.values() if owner is lecture
            ]
    for key, features in sorted(features_by_key.items()):
        final_decisions = {d.filler: d for d in sorted(decisions[key], key=lambda d: d.id)}
        labels = merge_review_labels(None, list(final_decisions.values()))
        encoded = EmbeddingsRef(features, default, labels, features.recording.fingerprint)
        if not all(map(is_valid_parquet, encoded.get_chunk_urls(store).values())):
            if not _try_cache_features(features, context):
                continue
            encode_labelled(encoded, context)
        yield encoded, len(decisions[key])


def _find_features(lecture: Lecture, model: Model, context: ExecutionContext) -> FeaturesRef | None:
    """Return the features of the reviewed recording, even if its file was replaced or deleted."""
    options, main = lecture.options, lecture.main
    recording = load_cached_recording(main.source, main.signature, main.fingerprint, context.store)
    current_recording = (
        ingest_recording(lecture.source, context).value if files.stat(lecture.source) else None
    )
    if current_recording is not None and current_recording.fingerprint == main.fingerprint:
        recording = current_recording
    if recording is None:
        return None
    return create_features_ref(
        recording.select_audio(options.track, options.channel), model.frontend
    )


def _try_cache_features(features: FeaturesRef, context: ExecutionContext) -> bool:
    """Extract `features` if their source is unchanged, and return whether they are cached."""
    recording = features.recording
    if files.get_source_signature(recording.url) == recording.source_signature:
        extract_features(recording, features.frontend, context)
    return all(
        is_valid_parquet(features.get_chunk_url(chunk, context.store)) for chunk in features.chunks
    )
