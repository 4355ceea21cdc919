"""Generate lecture.mp4 and its labels: a synthetic voice over drawn ink.

Needs espeak-ng for the grapheme-to-phoneme rules, and downloads Piper's public-domain voice
en_US-ljspeech-medium. From the repository's root, in the training environment:

    python -m examples.make_lecture
"""

import json
import subprocess
from itertools import count
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from fpcore.core.arrays import FloatArray
from synthetic.encode import write_lecture
from synthetic.screen import Screen, compute_pen_down_labels

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FILLERS = {"uh": ("əː", 2.6), "um": ("ˌʌm,", 2.2)}  # phonemes and duration scale
SCRIPT = """This lecture is synthetic. | A program speaks it, and | uh | a program draws it.
| Today we look at | um | the spectrum of a vowel. | First we cut the signal into short frames,
| uh | about twenty milliseconds each. | Then we multiply each frame by | um | a smooth window.
| The peaks that we see now are called | uh | formants, | and they tell one vowel from another.
| In a filled pause they | um | hardly move at all. | That is how | uh | we can find it."""


def main() -> None:
    onnxruntime.set_seed(0)
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_text())
    voice = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", VOICE))
    rate = config["audio"]["sample_rate"]
    ids = config["phoneme_id_map"]

    def synthesize_speech(phonemes: str, duration_scale: float) -> FloatArray:
        codes = [code for symbol in f"^{phonemes}" for code in ids[symbol] + ids["_"]] + ids["$"]
        scales = np.array([0.4, duration_scale, 0.3], np.float32)
        inputs = {"input": [codes], "input_lengths": [len(codes)], "scales": scales}
        samples = voice.run(None, inputs)[0].ravel()
        audible_indices = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
        return np.asarray(samples[audible_indices[0] : audible_indices[-1]])

    segments, labels = [np.zeros(rate // 2, np.float32)], []
    for text in map(str.strip, SCRIPT.split("|")):
        start = sum(map(len, segments)) / rate
        if text in FILLERS:
            segments.append(0.7 * synthesize_speech(*FILLERS[text]))
            labels.append((start, start + len(segments[-1]) / rate, text))
        else:
            command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", text]
            ipa = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            punctuation = text[-1] if text[-1] in ".," else ""
            segments.append(
                synthesize_speech(", ".join(ipa.strip().splitlines()) + punctuation, 1.1)
            )
        segments.append(np.zeros(round(rate * (0.6 if text.endswith(".") else 0.22)), np.float32))
    samples = np.concatenate(segments)
    samples = 0.6 * samples / np.abs(samples).max() + np.random.default_rng(0).normal(
        0, 4e-4, len(samples)
    )
    directory = Path(__file__).parent
    # Search for a video with writing during the fourth filler only, so that the gate vetoes it.
    fillers = [slice(round(a * 30) - 6, round(b * 30) + 6) for a, b, _ in labels]
    for seed in count():
        is_writing = compute_pen_down_labels(
            screen := Screen(1280, 720, clock=True, seed=seed), len(samples) / rate
        )
        if [i for i, filler in enumerate(fillers) if is_writing[filler].any()] == [3]:
            break
    write_lecture(directory / "lecture.mp4", samples, rate, screen, audio_bit_rate=96_000)
    (directory / "lecture.txt").write_text(
        "".join(f"{a:.2f}\t{b:.2f}\t{text}\n" for a, b, text in labels)
    )


if __name__ == "__main__":
    main()
