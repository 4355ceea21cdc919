from fpcore.formats.captions.file_naming import is_captions, match_captions


def find_captions(name, names):
    recordings = {name, *(other for other in names if not is_captions(other))}
    return match_captions(recordings, filter(is_captions, names)).get(name, [])


def test_captions_of_another_lecture_are_not_matched():
    names = ["w1.srt", "w1.en-GB.vtt", "w1_de.srt", "w1.transcript.vtt", "w10.srt", "w1.part2.srt"]
    assert find_captions("w1.mp4", names) == sorted(names[:4])


def test_captions_match_the_recording_with_the_longest_stem():
    names = ["w.mp4", "w.old.mp4", "w.old.srt", "w.old.en.srt", "w.English.srt"]
    assert find_captions("w.mp4", names) == ["w.English.srt"]
    assert find_captions("w.old.mp4", names) == ["w.old.en.srt", "w.old.srt"]
    zoom = ["GMT1_Recording_640x360.mp4", "GMT1_Recording.m4a", "GMT1_Recording.transcript.vtt"]
    assert find_captions(zoom[0], zoom) == find_captions(zoom[1], zoom) == zoom[2:]
