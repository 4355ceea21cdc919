import pytest

from fpcore.core.options import Strength
from fpcore.execution import progress
from fpcore.models.registry import BUNDLED_DIRECTORY, ModelCard
from unhem.cli import display


@pytest.mark.parametrize(
    ("model_name", "disabled_strengths", "expected"),
    [
        ("prosody", [], "It can't clean a recording"),
        ("gmm", [Strength.GENTLE, Strength.NORMAL], "Use it with --model a --strength thorough."),
        ("gmm", [], "Use it with --model a."),
    ],
)
def test_recommendation_names_only_strength_with_cut_score(
    capsys, model_name, disabled_strengths, expected
):
    card = ModelCard.model_validate_json(
        (BUNDLED_DIRECTORY / model_name / "card.json").read_bytes()
    )
    card.cut_scores |= dict.fromkeys(disabled_strengths)
    display.print_training_result("a", card)
    assert capsys.readouterr().out.splitlines()[-1].startswith(expected)


def test_redirected_progress_prints_one_line_per_step(capsys):
    with display.show_progress_lines():
        for index in range(50):
            progress.report_progress(f"/in/{index}.wav", "sound", 0, 1)
        progress.report_progress("mine", "training", 0, 6)
    assert capsys.readouterr().err.splitlines() == ["0.wav: sound", "mine: training"]
