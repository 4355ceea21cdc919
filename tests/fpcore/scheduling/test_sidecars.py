import shutil

import pytest

import fpcore
from fpcore.config.settings import Settings
from fpcore.filesystem.files import get_name
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from fpcore.scheduling.sidecars import assign_sidecars
from fpcore.scheduling.stored_groups import restore_group
from fpcore.store.format import open_store
from fpcore.store.lectures import Lecture, LectureFile
from tests.helpers.batch import create_direct_request, plan_jobs, run_batch
from tests.helpers.cut_lists import create_model_cuts
from tests.helpers.media import write_sync_pattern

SRT = "1\n00:00:01,000 --> 00:00:04,000\nUm, light bends, uh, here\n"
VTT = "WEBVTT\n\n00:00:01.000 --> 00:00:04.000\nlight bends\n"


def plan_sidecars(directory, names, requested=None):
    """Create the files `names`, and return the groups planned for `requested` or `directory`."""
    for name in names:
        (directory / name).touch()
    request = create_direct_request(
        [directory / requested if requested else directory], directory / "out"
    )
    plan = plan_batch(Settings(), request, open_store())
    return assign_sidecars(plan.pending, plan.discovered)


def list_sidecar_names(group):
    return [get_name(sidecar.url) for sidecar in group.job.main.sidecars]


@pytest.mark.parametrize("is_requested", [False, True])
@pytest.mark.parametrize(
    ("recording", "name"),
    [
        ("Week3.mp4", "week3.EN.SRT"),
        ("Café.mp4", "CAFE\u0301.vtt"),
        ("Week3.mp4", "Week3 (English).srt"),
        ("Optics.mp4", "Optics_Captions_English (United States).srt"),
        ("Optics_default.mp4", "Optics_Captions_English (United States).srt"),
        ("GMT1-1_Recording_640x360.mp4", "GMT1-1_RecordingnewChat.txt"),
        ("video12.mp4", "audio_transcript.vtt"),
        ("video12.mp4", "closed_caption.vtt"),
        ("zoom_0.mp4", "Chat.txt"),
    ],
)
def test_captions_are_matched_by_platform_naming_conventions(
    tmp_path, recording, name, is_requested
):
    (group,) = plan_sidecars(tmp_path, [recording, name, "notes.txt"], is_requested and recording)
    assert (list_sidecar_names(group), group.warnings) == ([name], ())
    assert list_sidecar_names(restore_group(Lecture("", (LectureFile(group.job.source),)))) == [
        name
    ]


def test_each_unmatched_sidecar_is_reported_once(tmp_path):
    unmatched = [
        "a.ass",
        "b.en.ttml",
        "c.srt",
        "a (Tuesday).srt",
        "chat.txt",
        "meeting_saved_chat.txt",
    ]
    groups = plan_sidecars(tmp_path, ["a.mp4", "b.mp4", "b.srt", "._a.srt", *unmatched])
    assert list(map(list_sidecar_names, groups)) == [[], ["b.srt"]]
    reported = [
        warning.message.split(" could not")[0].split(", ")
        for group in groups
        for warning in group.warnings
    ]
    assert sorted(name for names in reported for name in names) == sorted(unmatched)
    assert "b.en.ttml" in groups[1].warnings[0].message


@pytest.mark.parametrize(
    ("other_name", "is_owner"), [("audio12.m4a", True), ("video13.mp4", False), ("talk.m4a", False)]
)
def test_requested_video_gets_zoom_sidecars_unless_another_lecture_could_own_them(
    tmp_path, other_name, is_owner
):
    (group,) = plan_sidecars(tmp_path, ["video12.mp4", other_name, "chat.txt"], "video12.mp4")
    assert (list_sidecar_names(group), len(group.warnings)) == (
        (["chat.txt"], 0) if is_owner else ([], 1)
    )


def test_caption_text_drops_cut_and_muted_fillers_but_not_pauses(tmp_path):
    source, output = write_sync_pattern(tmp_path / "a.mp4", 5), tmp_path / "out/b.mp4"
    (tmp_path / "A (English).srt").write_text(SRT)

    def render_caption_text(label, **options):
        cuts = create_model_cuts([(1.1, 1.3), (3.1, 3.3)], label=label)
        fpcore.render(source, cuts, output, overwrite=True, **options)
        return (output.parent / "b (English).srt").read_text().splitlines()[2]

    assert render_caption_text("um") == render_caption_text("uh", mute=True) == "Light bends, here"
    assert render_caption_text("pause") == SRT.splitlines()[2]


def test_chat_in_output_directory_is_never_overwritten(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "chat.txt").write_text(f"00:00:02\tA:\t{name}\n")
    source = write_sync_pattern(tmp_path / "a/video1.mp4", 3)
    outcome = fpcore.render(
        source, create_model_cuts([(0.5, 1.5)]), tmp_path / "b/new.mp4", overwrite=True, chat=True
    )
    assert (tmp_path / "b/chat.txt").read_text() == "00:00:02\tA:\tb\n"
    assert [warning.code for warning in outcome.warnings] == ["stale_captions"]


def test_zoom_sidecars_are_written_once_and_lecture_stays_finished(lecture, context, tmp_path):
    directory, output_directory = lecture.parent, tmp_path / "out"
    shutil.copy(lecture.rename(directory / "gallery_view.mp4"), directory / "speaker_view.mp4")
    (directory / "audio_transcript.vtt").write_text(VTT)
    (directory / "chat.txt").write_text("14:03:22 From A to Everyone:\n\thello\n")
    settings = Settings(
        sources=[str(directory)], output=str(output_directory), defaults={"chat": True}
    )
    (outcome,) = run_batch(settings, context, BatchRequest()).values()
    assert [
        warning for warning in outcome.notes if "chat.txt" in warning and "time of day" in warning
    ]
    assert [path.name for path in output_directory.glob("*.*t")] == ["audio_transcript.vtt"]
    for request in (BatchRequest(), BatchRequest([str(directory / "speaker_view.mp4")])):
        assert not plan_jobs(settings, context, request)

    (directory / "closed_caption.vtt").write_text(VTT)
    assert len(run_batch(settings, context, BatchRequest())) == 1
    assert (output_directory / "closed_caption.vtt").exists()
