"""The default detector: a frame classifier on Whisper's encoder, run with ONNX Runtime."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnxruntime

from fpcore.core.arrays import BoolArray, FloatArray, find_runs
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler, LinearAdapter, Run, apply_logistic
from fpcore.detectors.neural.sliding_window import STRIDE, detect_audible_frames, run_windows
from fpcore.features.frames import FRAME_RATE, FrameFeatures

EMBEDDING_WIDTH = 512  # of the encoder's last layer
LOGIT_COUNT = 2  # for each frame: it is in a filler; that filler is "um" and not "uh"
_SMOOTHING_FRAMES = 10  # a candidate's peak is the maximum of a moving mean of this length
_MIN_CANDIDATE_FRAMES = 6
_ONSET_FRAMES = 8  # a lengthened word is most distinct from a filler at its onset
_SATURATION_FRAMES = 40  # in a shorter filler, the moving mean stays under the true peak
_MIN_CANDIDATE_LOGIT = -3.0
_MIN_SPLIT_DEPTH_LOGITS = 4.0
_SILENCE_LOGIT = -10.0


@dataclass(frozen=True)
class Candidate:
    start: int
    end: int
    label: str
    peak: float  # the maximum smoothed filler logit
    default_peak: float  # the same without an adapter

    @property
    def score_features(self) -> FloatArray:
        return np.array([self.peak, np.log(min(self.end - self.start, _SATURATION_FRAMES))])

    @property
    def span(self) -> Span:
        return Span(self.start / FRAME_RATE, self.end / FRAME_RATE)

    def compute_word_features(self, word_logits: FloatArray) -> FloatArray:
        """Return the inputs of the word probability; `word_logits` has an entry for each frame."""
        inside = word_logits[self.start : self.end]
        return np.array([inside.mean(), inside[:_ONSET_FRAMES].mean()])

    def compute_score_logits(
        self, logistic: FloatArray, adapter: LinearAdapter
    ) -> tuple[float, float]:
        """Return the score's logit under the default `logistic`, and under `adapter`.

        The second is without the adapter's penalty.
        """
        default_features = replace(self, peak=self.default_peak).score_features
        default_logit = np.r_[default_features, 1] @ logistic
        return float(default_logit), float(np.r_[self.score_features, 1] @ adapter.logistic)

    def to_filler(self, logistic: FloatArray, adapter: LinearAdapter | None = None) -> Filler:
        if adapter is None:
            return Filler(
                self.span, self.label, float(apply_logistic(self.score_features, logistic))
            )
        default_logit, adapted_logit = self.compute_score_logits(logistic, adapter)
        logit = min(adapted_logit, max(default_logit, adapted_logit - adapter.doubt))
        return Filler(self.span, self.label, float(_compute_sigmoid(np.array(logit))))


@dataclass(frozen=True)
class NeuralDetector:
    session: onnxruntime.InferenceSession
    logistic: FloatArray  # a weight for each score feature, then the intercept
    # The same for the word probability. None if the network has no word output, like the copy of
    # an earlier default model that a user's trained model contains.
    word_logistic: FloatArray | None = None
    correction: LinearAdapter | None = None

    def detect_fillers(self, frames: FrameFeatures) -> list[Filler]:
        rows = run_windows(frames, self._compute_logits, STRIDE * (LOGIT_COUNT + 1) + 1)
        logits, word_logits, offsets = np.hsplit(rows, [STRIDE * LOGIT_COUNT, -1])
        word_logits = word_logits.ravel()
        fillers = []
        frame_logits = logits.reshape(-1, LOGIT_COUNT)
        for candidate in find_candidates(frame_logits, frames.energy_db, offsets[:, 0]):
            filler = candidate.to_filler(self.logistic, self.correction)
            if self.word_logistic is not None:
                features = candidate.compute_word_features(word_logits)
                probability = float(apply_logistic(features, self.word_logistic))
                filler = replace(filler, word_probability=probability)
            fillers.append(filler)
        return fillers

    def encode_frames(
        self, frames: FrameFeatures, is_requested: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the unadapted logits and the embeddings of the windows with a requested frame."""

        def run_network(mel: FloatArray) -> FloatArray:
            return np.hstack(self._run_session(mel)[:2])

        rows = run_windows(
            frames, run_network, STRIDE * LOGIT_COUNT + EMBEDDING_WIDTH, is_requested
        )
        logits, embeddings = np.hsplit(rows, [STRIDE * LOGIT_COUNT])
        return logits.reshape(-1, LOGIT_COUNT), embeddings

    def _compute_logits(self, mel: FloatArray) -> FloatArray:
        """Return, for each encoder row, the filler logits, word logits and adapter's offset."""
        logits, embeddings, *word_output = self._run_session(mel)
        word_logits = word_output[0] if word_output else np.zeros((len(logits), STRIDE))
        offsets = (
            self.correction.compute_offsets(embeddings)
            if self.correction
            else np.zeros(len(logits))
        )
        return np.column_stack([logits, word_logits, offsets])

    def _run_session(self, mel: FloatArray) -> list[FloatArray]:
        return [batch[0] for batch in self.session.run(None, {"mel": mel[None]})]


def _compute_sigmoid(logit: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(logit / 2)


def find_candidates(
    logits: FloatArray, energy_db: FloatArray, offsets: FloatArray | None = None
) -> Iterator[Candidate]:
    """Yield a candidate for each peak in `logits`, bounded at half of the peak's probability.

    `logits` are zero in skipped frames. `offsets` has an adapter's addition to the filler logit
    for each encoder row.
    """
    if not len(logits):
        return
    is_evaluated = logits.any(axis=1)
    default_logit = np.where(is_evaluated, logits[:, 0], _SILENCE_LOGIT)
    logit = default_logit
    if offsets is not None:
        logit = default_logit + offsets.repeat(STRIDE) * is_evaluated
    smoothed = np.array([_smooth_logits(logit), _smooth_logits(default_logit)])
    probability = _compute_sigmoid(logit)
    is_audible = detect_audible_frames(energy_db)
    for low, high in find_runs(logit > _MIN_CANDIDATE_LOGIT, max_gap=2):
        inside = probability[low:high]
        for first, last in find_runs(inside > inside.max() / 2, max_gap=2):
            for start, end in _split_at_dips(logit, low + first, low + last):
                if end - start >= _MIN_CANDIDATE_FRAMES and is_audible[start:end].any():
                    label = "um" if logits[start:end, 1].mean() > 0 else "uh"
                    peak, default_peak = smoothed[:, start:end].max(axis=1).tolist()
                    yield Candidate(start, end, label, peak, default_peak)


def _split_at_dips(logit: FloatArray, start: int, end: int) -> list[Run]:
    """Return the run divided at each deep dip, which separates two fillers or is a short word."""
    inside = logit[start:end]
    envelope = np.minimum(np.maximum.accumulate(inside), np.maximum.accumulate(inside[::-1])[::-1])
    dip = int((envelope - inside).argmax())
    if envelope[dip] - inside[dip] < _MIN_SPLIT_DEPTH_LOGITS:
        return [(start, end)]
    return _split_at_dips(logit, start, start + dip) + _split_at_dips(logit, start + dip + 1, end)


def _smooth_logits(logit: FloatArray) -> FloatArray:
    padded = np.pad(logit, (_SMOOTHING_FRAMES // 2, (_SMOOTHING_FRAMES - 1) // 2), "edge")
    return np.convolve(padded, np.full(_SMOOTHING_FRAMES, 1 / _SMOOTHING_FRAMES), "valid")


def load(weights: bytes) -> NeuralDetector:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # chunks run in parallel
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = False  # the arena would hold its memory through all later stages
    session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    settings = json.loads(session.get_modelmeta().custom_metadata_map["unhem"])
    word_logistic = np.array(settings["word_logistic"]) if "word_logistic" in settings else None
    return NeuralDetector(session, np.array(settings["logistic"]), word_logistic)
