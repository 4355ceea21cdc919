"""A frame classifier that is trained on the frozen encoder of the base model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fpcore.core.arrays import FloatArray, find_runs
from fpcore.detectors.cross_validation import to_frame_slice
from fpcore.detectors.neural.detector import EMBEDDING_WIDTH, NeuralDetector, load
from fpcore.detectors.neural.sliding_window import STRIDE
from fpcore.features.frames import FrameFeatures, compute_energy_db
from fpcore.features.spectrum import compute_mel_db
from training.corpus import Clip
from training.onnx_graph import load_base_model
from training.targets import (
    FILLER,
    OUTPUT_COUNT,
    UNKNOWN,
    complete_targets,
    read_transcript,
)

_HIDDEN_WIDTH = 96
_CROP_ROWS = 80
_STEP_COUNT = 1000
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.1
_OUTPUT_LOSS_WEIGHTS = (1.0, 0.3, 0.5)
# The number of crops in a batch that lie around each (source, anchor type).
_CROP_COUNTS = {
    ("earnings", "filler"): 11,
    ("earnings", "lengthened word"): 6,
    ("earnings", "hard negative"): 5,
    ("earnings", "any"): 4,
    ("parliament", "filler"): 2,
    ("parliament", "any"): 2,
}
_CONFUSABLE_WORDS = {"a", "the", "i", "to", "oh", "of", "and", "or", "are", "our", "on", "an"}
_MIN_LENGTHENED_SECONDS = 0.18
_MIN_HARD_NEGATIVE_LOGIT = -3.0
_ANCHOR_PERIOD_FRAMES = 50


@dataclass(frozen=True)
class EncodedClip:
    logits: FloatArray  # the base model's, for each frame; zero where it was not run
    rows: FloatArray  # the encoder's output
    energy: FloatArray  # in dB, for each frame


@cache
def _load_base_detector() -> NeuralDetector:
    return load(load_base_model().SerializeToString())


def load_encoded_clip(clip: Clip) -> EncodedClip:
    """Return the base model's output for `clip`, computing and saving it if it is missing."""
    path = clip.get_work_path("frozen", ".npz")
    if not path.exists():
        samples = clip.load_samples()
        frames = FrameFeatures(compute_energy_db(samples), compute_mel_db(samples))
        is_requested = np.ones(len(frames.energy_db), bool)
        logits, encoder_rows = _load_base_detector().encode_frames(frames, is_requested)
        np.savez(path, logits=logits, rows=encoder_rows.astype("f2"), energy=frames.energy_db)
    with np.load(path) as arrays:
        return EncodedClip(**arrays)


class FrameClassifier(nn.Module):
    """Map the encoder's rows to (batch, rows, STRIDE * OUTPUT_COUNT) logits.

    The convolutions are written as matrix products, which are quantized to int8.
    """

    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(EMBEDDING_WIDTH, _HIDDEN_WIDTH)
        self.layers = nn.ModuleList(nn.Linear(3 * _HIDDEN_WIDTH, _HIDDEN_WIDTH) for _ in range(4))
        self.output = nn.Linear(_HIDDEN_WIDTH, STRIDE * OUTPUT_COUNT)

    def forward(self, x: Tensor) -> Tensor:
        x = self.projection(self._drop_channels(x, 0.25))
        for index, layer in enumerate(self.layers):
            dilation = 2**index
            hidden = self._drop_channels(functional.gelu(x), 0.1)
            padded = functional.pad(hidden, (0, 0, dilation, dilation))
            x = x + layer(
                torch.cat([padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]], dim=2)
            )
        logits: Tensor = self.output(functional.gelu(x))
        return logits

    def _drop_channels(self, x: Tensor, rate: float) -> Tensor:
        return x * functional.dropout(torch.ones_like(x[:, :1]), rate) if self.training else x


_Anchor = tuple[FloatArray, FloatArray, int]  # a clip's encoder rows, its targets, and a frame


def _collect_anchors(clips: Sequence[Clip]) -> dict[tuple[str, str], list[_Anchor]]:
    pools: dict[tuple[str, str], list[_Anchor]] = defaultdict(list)
    for clip in clips:
        encoded = load_encoded_clip(clip)
        targets = complete_targets(clip, encoded.logits, encoded.energy)
        is_negative = (targets[:, FILLER] >= 0) & (targets[:, FILLER] < 0.5)
        is_hard_negative = is_negative & (encoded.logits[:, FILLER] > _MIN_HARD_NEGATIVE_LOGIT)
        frames = {
            "filler": [(a + b) // 2 for a, b in find_runs(targets[:, FILLER] > 0.5)],
            "hard negative": [(a + b) // 2 for a, b in find_runs(is_hard_negative) if b - a >= 6],
            "lengthened word": [
                to_frame_slice(row.span).start
                for row in read_transcript(clip)
                if row.text in _CONFUSABLE_WORDS and row.span.duration >= _MIN_LENGTHENED_SECONDS
            ],
            "any": list(range(0, len(targets), _ANCHOR_PERIOD_FRAMES)),
        }
        for anchor_type, each in frames.items():
            usable = (frame for frame in each if encoded.logits[frame : frame + 1].any())
            pools[clip.source, anchor_type] += [(encoded.rows, targets, frame) for frame in usable]
    return pools


def _create_batch(anchors: Sequence[_Anchor], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    inputs = np.zeros((len(anchors), _CROP_ROWS, EMBEDDING_WIDTH), np.float16)
    outputs = np.full((len(anchors), _CROP_ROWS * STRIDE, OUTPUT_COUNT), UNKNOWN, np.float32)
    for index, (encoder_rows, targets, frame) in enumerate(anchors):
        first = max(0, frame // STRIDE - int(rng.integers(_CROP_ROWS // 4, 3 * _CROP_ROWS // 4)))
        crop = encoder_rows[first : first + _CROP_ROWS]
        inputs[index, : len(crop)] = crop
        outputs[index, : len(crop) * STRIDE] = targets[first * STRIDE :][: len(crop) * STRIDE]
    return torch.from_numpy(inputs).float(), torch.from_numpy(outputs)


def fit_classifier(clips: Sequence[Clip]) -> FrameClassifier:
    """Return a classifier that is trained on the human labels of `clips`."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    pools = _collect_anchors(clips)
    classifier = FrameClassifier()
    optimizer = torch.optim.AdamW(classifier.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, _STEP_COUNT)
    for _ in range(_STEP_COUNT):
        anchors = [
            pools[key][index]
            for key, count in _CROP_COUNTS.items()
            for index in rng.integers(len(pools[key]), size=count)
        ]
        inputs, targets = _create_batch(anchors, rng)
        logits = classifier(inputs).reshape(targets.shape)
        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        weights = (targets != UNKNOWN) * torch.tensor(_OUTPUT_LOSS_WEIGHTS)
        loss: Any = (losses * weights).sum(dim=2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
    return classifier.eval()


@torch.inference_mode()
def predict_logits(classifier: FrameClassifier, encoded: EncodedClip) -> FloatArray:
    """Return the (frames, OUTPUT_COUNT) logits of `classifier`; zeros in skipped frames."""
    inputs = torch.from_numpy(encoded.rows).float()
    logits = classifier(inputs[None])[0] * inputs.any(dim=1, keepdim=True)
    return np.asarray(logits.reshape(-1, OUTPUT_COUNT).numpy())
