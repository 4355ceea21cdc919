"""Writing of the bundled models, with their cards, into the package."""

import json
import shutil
from typing import Any

import librosa
import numpy as np
import onnx
import torch

from fpcore.core.hashing import hash_bytes
from fpcore.core.options import DetectorType, Strength, TrainingConfig
from fpcore.detectors.neural.detector import EMBEDDING_WIDTH, LOGIT_COUNT
from fpcore.detectors.neural.sliding_window import STRIDE, WINDOW_FRAMES
from fpcore.detectors.weights import pack_arrays
from fpcore.evaluation.metrics import compute_metric_estimates
from fpcore.execution.context import create_local_context
from fpcore.execution.runner import LocalRunner
from fpcore.features.frames import SAMPLE_RATE
from fpcore.features.spectrum import MEL_BAND_COUNT, MEL_BANK_FILE, MEL_FFT_SIZE
from fpcore.model_training.pipeline import assemble_train_set, ingest_all
from fpcore.model_training.training import train_model
from fpcore.models.registry import BUNDLED_DIRECTORY, ModelCard, save_model
from fpcore.store.format import open_store
from training.calibrate import Calibration, fit_calibration
from training.corpus import SITTING_PATTERN, STORE_DIRECTORY, WORK_DIRECTORY, list_clips
from training.export import export_module
from training.negatives import find_hard_negatives
from training.onnx_graph import append_to_base_model
from training.recipe import Ensemble, predict_validation_calls, train_final_ensemble

_CUT_SCORES = {Strength.GENTLE: 0.85, Strength.NORMAL: 0.6, Strength.THOROUGH: 0.5}
_BASE_CREDIT = (
    "the frozen encoder of openai/whisper-base (Apache-2.0) and the base heads of commit 942b5a8, "
    "whose English labels came from a model like this one, nvidia/parakeet-ctc-0.6b (CC BY 4.0) "
    "and facebook/wav2vec2-base-960h (Apache-2.0)"
)
_DATA_CREDITS = {
    "earnings": "Earnings-21, revdotcom/speech-datasets; CC BY-SA 4.0 for the text files, "
    "nothing separate stated for the audio",
    "parliament": "ParlaSpeech (CLASSLA), labelled by its team's annotator, through "
    "5roop/ps_fp_validation, which states no licence for its labels; "
    "the corpus is CC BY-SA 4.0 by its owner's site",
    "interviews": "Fareez et al. 2022; CC0 or CC BY 4.0 by third parties' accounts",
    "screencasts": "Jupyter Graffiti; BSD-3-Clause for the repository as a whole",
    "calls": "Gridspace-Stanford Harper Valley; CC BY 4.0",
    "talks": "People's Speech; CC BY-SA or CC BY 4.0 by copies of its dataset card",
    "descriptions": "Barr and Seyfeddinipur 2010, dalejbarr/filled_pause_PT; CC BY-SA 4.0",
    "read speech": "LibriSpeech and FLEURS; CC BY 4.0",
    "noise": "ESC-10; CC BY 3.0",
    "music": "Let's Go Fishin' by Karissa Hobbs and Vibe Ace by Kevin MacLeod; CC BY 3.0",
}


def _install_model(name: str, card: ModelCard, weights: bytes, **about: Any) -> None:
    shutil.rmtree(BUNDLED_DIRECTORY / name, ignore_errors=True)
    save_model(
        str(BUNDLED_DIRECTORY / name),
        card.model_copy(update={"about": card.about | about}),
        weights,
    )


def write_mel_bank() -> None:
    bank = librosa.filters.mel(
        sr=SAMPLE_RATE, n_fft=MEL_FFT_SIZE, n_mels=MEL_BAND_COUNT, dtype=np.float64
    )
    np.save(MEL_BANK_FILE, bank.T.astype(np.float32, order="C"))


def write_classical_model(detector: DetectorType) -> None:
    """Train `detector` on the parliament's training clips as `unhem train` does, and bundle it."""
    paths = [clip.path for clip in list_clips("parliament")]
    data_credits = {"parliament": _DATA_CREDITS["parliament"]}
    if detector is DetectorType.GMM:
        from training import phones  # imports transformers, which the other models don't need

        paths = phones.write_phone_labels()
        data_credits["phones"] = f"model-labelled, by {phones.RECOGNIZER_NAME} (Apache-2.0)"
    config = TrainingConfig(f"parliament-{detector}", detector, group_by=SITTING_PATTERN)
    with create_local_context(open_store(STORE_DIRECTORY)) as context:
        runner = LocalRunner(context)
        train_set = assemble_train_set(ingest_all(list(map(str, paths)), runner), config, runner)
        card = runner(train_model, train_set, config)
    weights = (STORE_DIRECTORY / "models" / config.name / card.weights).read_bytes()
    _install_model(detector, card, weights, data=data_credits)


def _serialize_model(ensemble: Ensemble, calibration: Calibration) -> bytes:
    row_count = WINDOW_FRAMES // STRIDE
    examples = {
        "base_logits": torch.zeros(1, row_count, STRIDE * LOGIT_COUNT),
        "encoded": torch.zeros(1, row_count, EMBEDDING_WIDTH),
    }
    path = WORK_DIRECTORY / "ensemble.onnx"
    export_module(ensemble, examples, ["logits", "word"], path)
    model = append_to_base_model(onnx.load(path))
    settings = {name: weights.tolist() for name, weights in vars(calibration).items()}
    onnx.helper.set_model_props(model, {"unhem": json.dumps(settings)})
    return bytes(model.SerializeToString())


def write_default_model() -> None:
    validation_calls = predict_validation_calls()
    calibration = fit_calibration(validation_calls)
    items = [c.create_item(calibration, _CUT_SCORES[Strength.NORMAL]) for c in validation_calls]
    metrics = {
        title: round(estimate.value, 3)
        for title, estimate in compute_metric_estimates(items).items()
    }
    ensemble = train_final_ensemble()
    weights = _serialize_model(ensemble, calibration)
    negatives = find_hard_negatives(ensemble, calibration.logistic)
    card = ModelCard(
        detector="neural",
        weights="model.onnx",
        digest=hash_bytes(weights),
        cut_scores={**_CUT_SCORES},
    )
    about = {"base": _BASE_CREDIT, "data": _DATA_CREDITS, "validated": {"earnings": metrics}}
    _install_model("default", card, weights, **about)
    (BUNDLED_DIRECTORY / "default" / "negatives.npz").write_bytes(pack_arrays(vars(negatives)))
