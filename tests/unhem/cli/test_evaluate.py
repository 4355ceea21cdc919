import json
import shutil

import pytest

from tests.helpers.cli import run_cli
from tests.helpers.paths import EXAMPLE_PATH

pytestmark = pytest.mark.usefixtures("warm_cache")


def test_evaluate_compares_model_with_predictions_directory(tmp_path, lecture):
    lecture = lecture.rename(lecture.with_name("=week3.mp4"))
    shutil.copy(EXAMPLE_PATH.with_suffix(".txt"), label_path := lecture.with_suffix(".txt"))
    (predictions_directory := tmp_path / "baseline").mkdir()
    failed_result = run_cli("evaluate", lecture.parent, "--predictions", predictions_directory)
    assert failed_result.returncode == 1
    assert "no predictions for =week3.mp4" in failed_result.stderr

    first_label, second_label, *_ = label_path.read_text().splitlines()
    (predictions_directory / label_path.name).write_text(
        f"{first_label}\n{second_label}\n1.0\t1.3\tpause\n"
    )
    run_cli(
        "evaluate",
        lecture.parent,
        "--predictions",
        predictions_directory,
        "--out",
        output_directory := tmp_path / "out",
    )
    assert "'=week3.mp4,1.0,1.3,false cut" in (output_directory / "errors.csv").read_text(
        "utf-8-sig"
    )

    result = run_cli(
        "evaluate", lecture.parent, "--against", predictions_directory, "--out", output_directory
    )
    assert "7 labelled fillers" in result.stdout
    model_recall, baseline_recall, difference = (
        column["recall, any overlap"]["value"]
        for column in json.loads((output_directory / "scores.json").read_text()).values()
    )
    assert (baseline_recall, difference) == (2 / 7, model_recall - 2 / 7)
    assert (output_directory / "precision-recall.png").read_bytes().startswith(b"\x89PNG")
