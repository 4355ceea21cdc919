import numpy as np
import pytest

import fpcore
from fpcore.core.timeline import Span
from fpcore.features.bleed import detect_room_activity
from fpcore.features.channels import extract_speech, separate_channels
from fpcore.features.spectrum import compute_mel_db
from fpcore.media.audio import read_audio
from synthetic.room_simulation import simulate_far_field
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.paths import CORPUS_DIRECTORY, EXAMPLE_PATH
from tests.helpers.signals import SPEECH_RATE, synthesize_speech, synthesize_vowel

SPEECH, FILLERS = synthesize_speech(16)
GUEST_SPEECH, _ = synthesize_speech(16, seed=1)


def to_frame_slice(start, end):
    return slice(round(start * 100), round(end * 100))


def create_interjection(start, seconds=1.0):
    """Return a silent track with `seconds` of the guest's speech at `start`."""
    track = np.zeros_like(SPEECH)
    sample_count = round(seconds * SPEECH_RATE)
    track[round(start * SPEECH_RATE) :][:sample_count] = GUEST_SPEECH[:sample_count]
    return track


def synthesize_chords(rms):
    times = np.arange(len(SPEECH)) / SPEECH_RATE
    root_hz = 220 * 2 ** (np.array([0, 5, 7, 3])[(times // 2).astype(int) % 4] / 12)
    samples = sum(np.sin(2 * np.pi * root_hz * k * times) / k for k in (1, 1.5, 2, 3, 4, 6))
    return (samples * rms / samples.std()).astype(np.float32)


def mix_with_bleed(first, second, gain):
    return np.stack([first + gain * np.roll(second, 90), second + gain * np.roll(first, 90)])


def detect_other_audio(track, speech=SPEECH):
    """Return the frames in which the mono `track` vetoes cuts in the mono `speech`."""
    return extract_speech(speech[None], None, [track[None]]).has_other_audio


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0, 1)])
def test_speech_is_recovered_despite_opposite_phase_or_silent_channel(gains):
    speech, _ = separate_channels(np.outer(gains, SPEECH).astype(np.float32))
    assert np.abs(speech) == pytest.approx(np.abs(SPEECH), abs=1e-5)


def test_question_on_second_microphone_is_detected_but_bleed_is_not():
    room = 0.2 * np.roll(SPEECH, 200)
    room[5 * SPEECH_RATE : 6 * SPEECH_RATE] += 3 * synthesize_vowel(1, 220, [700, 1200])
    has_other_audio = detect_other_audio(room)
    assert has_other_audio[505:595].mean() > 0.9
    assert not has_other_audio[:495].any()
    assert not has_other_audio[605:].any()


@pytest.mark.parametrize("bleed_gain", [0, 0.2])
def test_fillers_are_detected_for_both_speakers_on_separate_channels(tmp_path, bleed_gain):
    def detect_cuts(file_name, samples):
        path = write_tracks(tmp_path / file_name, samples, rate=SPEECH_RATE, codec="flac")
        return fpcore.detect(path).get_spans("cut")

    speech, _ = read_samples(EXAMPLE_PATH, rate=SPEECH_RATE)
    first, second = np.r_[speech, 0 * speech], np.r_[0 * speech, 0.5 * speech]
    stereo_cuts = detect_cuts("stereo.flac", mix_with_bleed(first, second, bleed_gain))
    expected_starts = [cut.start for cut in detect_cuts("mono.flac", first + 2 * second)]
    assert sum(cut.start > len(speech) / SPEECH_RATE for cut in stereo_cuts) >= 2
    assert [cut.start for cut in stereo_cuts] == pytest.approx(expected_starts, abs=0.1)


@pytest.mark.parametrize("guest_gain", [1, 0.3])
def test_speech_over_filler_is_detected_with_bleed_at_minus_14_db(guest_gain):
    start, end = FILLERS[3]
    first = np.r_[SPEECH, 0 * GUEST_SPEECH]
    second = guest_gain * np.r_[create_interjection(start), GUEST_SPEECH]
    has_other_audio = extract_speech(mix_with_bleed(first, second, 0.2), None, []).has_other_audio
    assert has_other_audio[to_frame_slice(start, end)].mean() > 0.5
    assert not has_other_audio[round((start + 1.5) * 100) :].any()


def test_background_music_is_ignored_but_voice_over_it_is_detected():
    music = synthesize_chords(SPEECH.std() / 6)
    assert not detect_other_audio(music).any()
    has_other_audio = detect_other_audio(music + create_interjection(9, 0.8))
    assert has_other_audio[to_frame_slice(9, 9.8)].mean() > 0.5


@pytest.mark.parametrize(("seconds", "gain"), [(40, 1.5), (6, 1 / 6)], ids=["loud", "short"])
def test_foreground_music_is_detected(seconds, gain):
    music = synthesize_chords(SPEECH.std() * gain)
    music[seconds * SPEECH_RATE :] = 0
    assert detect_other_audio(music)[to_frame_slice(0, min(seconds, 20))].mean() > 0.6


def test_quiet_speech_clip_is_not_background_music():
    assert detect_other_audio(np.resize(GUEST_SPEECH, len(SPEECH)) / 6).mean() > 0.4


def test_room_recorder_detects_question_but_not_reverberation():
    room = simulate_far_field(SPEECH + 2 * create_interjection(FILLERS[3][0]), SPEECH_RATE)
    has_crosstalk = detect_room_activity(compute_mel_db(SPEECH), compute_mel_db(room))
    is_vetoed = [has_crosstalk[to_frame_slice(*span)].sum() >= 6 for span in FILLERS]
    assert np.flatnonzero(is_vetoed).tolist() == [3]


@pytest.mark.corpus
def test_real_music_at_one_fifth_of_speech_amplitude_is_background():
    speech, music = (
        read_audio(str(CORPUS_DIRECTORY / name), 0, Span(20, 80))[0]
        for name in ("english/interviews/CAR0004.mp3", "music/Karissa_Hobbs_-_Lets_Go_Fishin.ogg")
    )
    assert detect_other_audio(music * speech.std() / music.std() / 5, speech).mean() < 0.05
