"""The training steps of the default model. A step with a saved result is skipped."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fpcore.core.arrays import FloatArray
from fpcore.detectors.neural.detector import LOGIT_COUNT
from fpcore.detectors.neural.sliding_window import STRIDE
from training.calibrate import HeldOutClip, has_complete_transcript
from training.corpus import WORK_DIRECTORY, Clip, Split, list_clips
from training.frozen import EncodedClip, FrameClassifier, fit_classifier, load_encoded_clip
from training.targets import OUTPUT_COUNT, WORD, read_transcript

_CLASSIFIER_WEIGHT = 0.5  # in the mean with the base model's logits
_MAX_CALL_SECONDS = 1400  # longer calls add the fewest speakers for their encoding time
_PARLIAMENT_CLIP_PERIOD = 3  # the base model has learnt from all of these clips already


class Ensemble(nn.Module):
    """Return the mean of the base logits and those of `classifier`, and the word logits."""

    def __init__(self, classifier: FrameClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, base_logits: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classifier(encoded).reshape(1, -1, STRIDE, OUTPUT_COUNT)
        filler_logits = logits[..., :WORD].reshape(1, -1, STRIDE * LOGIT_COUNT)
        return base_logits + _CLASSIFIER_WEIGHT * (filler_logits - base_logits), logits[..., WORD]

    @torch.inference_mode()
    def predict_logits(self, encoded: EncodedClip) -> FloatArray:
        """Return (frames, OUTPUT_COUNT) logits for `encoded`, with zeros in skipped frames."""
        base_logits = torch.from_numpy(encoded.logits).reshape(1, -1, STRIDE * LOGIT_COUNT)
        logits, word_logits = self(base_logits, torch.from_numpy(encoded.rows).float()[None])
        outputs = torch.cat([logits.reshape(-1, LOGIT_COUNT), word_logits.reshape(-1, 1)], dim=1)
        return outputs.numpy() * encoded.logits.any(axis=1, keepdims=True)


def list_training_clips() -> list[Clip]:
    """Return the clips of the training and validation splits that the classifier uses."""
    calls = [
        clip
        for clip in list_clips("earnings")
        if clip.split is Split.VALIDATION or read_transcript(clip)[-1].span.end < _MAX_CALL_SECONDS
    ]
    return calls + list_clips("parliament")[::_PARLIAMENT_CLIP_PERIOD]


def _load_or_fit_ensemble(name: str, clips: Sequence[Clip]) -> Ensemble:
    path = WORK_DIRECTORY / f"{name}.pt"
    if not path.exists():
        torch.save(fit_classifier(clips).state_dict(), path)
    classifier = FrameClassifier()
    classifier.load_state_dict(torch.load(path))
    return Ensemble(classifier).eval()


def train_final_ensemble() -> Ensemble:
    return _load_or_fit_ensemble("final", list_training_clips())


def train_validation_ensemble() -> Ensemble:
    clips = [clip for clip in list_training_clips() if clip.split is Split.TRAIN]
    return _load_or_fit_ensemble("validation", clips)


def predict_validation_calls() -> list[HeldOutClip]:
    """Return the fully transcribed validation calls, under an ensemble trained without them."""
    ensemble = train_validation_ensemble()
    results = []
    for clip in filter(has_complete_transcript, list_clips("earnings", split=Split.VALIDATION)):
        encoded = load_encoded_clip(clip)
        results.append(HeldOutClip(clip, ensemble.predict_logits(encoded), encoded.energy))
    return results
