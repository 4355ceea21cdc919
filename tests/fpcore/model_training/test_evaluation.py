from fpcore.core.cut_list import PAUSE, Cut, CutList
from fpcore.core.timeline import Span
from fpcore.evaluation.metrics import EvaluationItem
from fpcore.formats.labels import read_labels
from fpcore.formats.labels.aligned_transcript import UNTIMED_FILLER
from fpcore.model_training.evaluation import Reference, evaluate_predictions


def test_pause_cuts_in_predictions_are_not_detections(tmp_path):
    cuts = [Cut(start=1, end=1.4, label="uh", score=0.9), Cut(start=3, end=5, label=PAUSE, score=1)]
    (tmp_path / "a.wav.cuts.json").write_text(CutList(cuts=cuts).model_dump_json())
    reference = Reference(EvaluationItem("a", "a", 10, [Span(1, 1.4)], [], []), [Span(0, 10)], 0)
    item = evaluate_predictions(reference, str(tmp_path), "a.wav")
    assert [filler.span for filler in item.detections] == item.cut == [Span(1, 1.4)]
    assert item.removed == [Span(1, 1.4), Span(3, 5)]


def test_aligned_transcript_gives_words_and_transcribed_fillers(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text(
        "start\tend\tkind\ttext\n0\t0.3\tword\tso\n0.3\t0.6\tfiller\tum\n"
        "1\t2\tuntimed_filler\tto uh\n2\t2.2\tunconfirmed_filler\t\n3\t4\tmismatch\t2020\n"
    )
    labels = [(label.span.start, label.kind) for label in read_labels(str(path))]
    assert labels == [(0, "other"), (0.3, "um"), (1, UNTIMED_FILLER)]
