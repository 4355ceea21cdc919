"""Consonant labels for the bundled `gmm`, from the letters that wav2vec2 recognizes.

The recognizer is English, but Croatian and Serbian are written as they are spoken, so its letters
approximate their phones. These model labels are more reliable in class than in time.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from transformers import Wav2Vec2ForCTC

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.features.frames import SAMPLE_RATE
from training.corpus import WORK_DIRECTORY, Clip, list_clips
from training.export import export_module
from training.targets import read_transcript

RECOGNIZER_NAME = "facebook/wav2vec2-base-960h"
_CLIP_PERIOD = 4  # the paper also labels consonants in only a part of its data
_MIN_LETTER_PROBABILITY = 0.6
# C, H, Q, W, X and Y each stand for several phones, or for none.
_CONSONANTS = set("BDFGKLMNPRSTVZ")
_LETTER_FRAME_RATE = 50
_LETTER_HOP_SAMPLES = SAMPLE_RATE // _LETTER_FRAME_RATE
_CORE_FRAMES = 700
_CONTEXT_FRAMES = 40
# A letter is emitted in one frame, at the consonant's release.
_SECONDS_BEFORE_RELEASE = 0.02
_SECONDS_AFTER_RELEASE = 0.01


class _CtcRecognizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = Wav2Vec2ForCTC.from_pretrained(RECOGNIZER_NAME, attn_implementation="eager")

    def forward(self, samples: Tensor) -> Tensor:
        return torch.log_softmax(self.model(samples).logits, dim=2)


@cache
def _load_recognizer() -> onnxruntime.InferenceSession:
    path = WORK_DIRECTORY / "recognizer.onnx"
    if not path.exists():
        export_module(_CtcRecognizer(), {"input": torch.zeros(1, SAMPLE_RATE)}, ["output"], path)
    return onnxruntime.InferenceSession(path)


@cache
def _load_letters() -> dict[int, str]:
    vocabulary = json.loads(Path(hf_hub_download(RECOGNIZER_NAME, "vocab.json")).read_text())
    return {index: letter for letter, index in vocabulary.items()}


def _recognize_letters(samples: FloatArray) -> FloatArray:
    """Return the log probabilities of the recognizer's letters, at _LETTER_FRAME_RATE."""
    frame_count = len(samples) // _LETTER_HOP_SAMPLES
    padded = np.pad(samples, (0, _LETTER_HOP_SAMPLES))
    outputs = []
    for start in range(0, frame_count, _CORE_FRAMES):
        end = min(start + _CORE_FRAMES, frame_count)
        low = max(0, start - _CONTEXT_FRAMES)
        high = min(frame_count, end + _CONTEXT_FRAMES)
        window = padded[low * _LETTER_HOP_SAMPLES : (high + 1) * _LETTER_HOP_SAMPLES]
        window = (window - window.mean()) / (window.std() + 1e-6)
        output = _load_recognizer().run(None, {"input": window[None]})[0][0]
        outputs.append(output[start - low : end - low])
    return np.concatenate(outputs)


def _find_consonants(clip: Clip, fillers: list[Span]) -> Iterator[tuple[Span, str]]:
    log_probabilities = _recognize_letters(clip.load_samples())
    is_confident = log_probabilities.max(axis=1) > np.log(_MIN_LETTER_PROBABILITY)
    for frame in np.flatnonzero(is_confident).tolist():
        time = frame / _LETTER_FRAME_RATE
        span = Span(max(0, time - _SECONDS_BEFORE_RELEASE), time + _SECONDS_AFTER_RELEASE)
        letter = _load_letters()[int(log_probabilities[frame].argmax())]
        if letter in _CONSONANTS and not overlaps_any(merge_spans(fillers), span):
            yield span, letter.lower()


def write_phone_labels() -> list[Path]:
    """Return links to the parliament's training clips, each with a sidecar file of its labels."""
    links = []
    for index, clip in enumerate(list_clips("parliament")):
        fillers = [row.span for row in read_transcript(clip)]
        labels = [(span, "filler") for span in fillers]
        if index % _CLIP_PERIOD == 0:
            labels += _find_consonants(clip, fillers)
        lines = (f"{span.start:.3f} {span.end:.3f} {text}\n" for span, text in sorted(labels))
        clip.get_work_path("phones", ".lab").write_text("".join(lines))
        link = clip.get_work_path("phones", clip.path.suffix)
        link.unlink(missing_ok=True)
        link.symlink_to(clip.path)
        links.append(link)
    return links
