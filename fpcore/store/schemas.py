"""Parquet schemas. docs/tables.md is generated from the schemas in `TABLES`."""

import pyarrow as pa

from fpcore.features.discontinuity import DISCONTINUITY_DESCRIPTIONS
from fpcore.features.spectrum import MEL_BAND_COUNT, MFCC_COUNT


def _create_field(name: str, data_type: pa.DataType, description: str, unit: str = "") -> pa.Field:
    return pa.field(name, data_type, metadata={"description": description, "unit": unit})


def _create_seconds_field(name: str, description: str) -> pa.Field:
    return _create_field(name, pa.float64(), description, "s")


RECORDINGS = pa.schema(
    [
        _create_field("source", pa.string(), "the path or URL from which it was first ingested"),
        _create_field("container", pa.string(), "FFmpeg's name of the file format"),
        _create_seconds_field("duration", "playback duration"),
        _create_field("audio_streams", pa.list_(pa.int32()), "indices of the audio streams"),
        _create_field(
            "video_streams", pa.list_(pa.int32()), "indices of the video streams, without cover art"
        ),
        _create_field("speech_stream", pa.int32(), "the audio stream that is searched for fillers"),
        _create_field("audio_codec", pa.string(), "in the first audio stream"),
        _create_field("sample_rate", pa.int32(), "in the first audio stream", "Hz"),
        _create_field("channels", pa.int32(), "in the first audio stream"),
        _create_field("video_codec", pa.string(), "in the first video stream"),
        _create_field("width", pa.int32(), "in the first video stream", "px"),
        _create_field("height", pa.int32(), "in the first video stream", "px"),
    ]
)

_AUDIO_FIELDS = [
    _create_seconds_field("time", "start time of the 10 ms frame"),
    _create_field("energy", pa.float32(), "mean power over 20 ms", "dBFS"),
    _create_field(
        "other_sound", pa.bool_(), "true where another microphone records different audio"
    ),
]
AUDIO_FRAMES = pa.schema(
    [
        *_AUDIO_FIELDS,
        *(
            _create_field(f"mfcc_{i + 1}", pa.float32(), "mel cepstrum, as Slaney defines it")
            for i in range(MFCC_COUNT)
        ),
        _create_field(
            "f0_delta",
            pa.float32(),
            "slope of the most probable pitch, even if unvoiced",
            "Hz/frame",
        ),
        _create_field(
            "mfcc_delta_norm", pa.float32(), "norm of the vector of MFCC deltas", "1/frame"
        ),
        _create_field("f0", pa.float32(), "pitch; NULL where the audio is unvoiced", "Hz"),
    ]
)
MEL_FRAMES = pa.schema(
    [
        *_AUDIO_FIELDS,
        *(
            _create_field(f"mel_{i}", pa.float16(), "band power", "dB")
            for i in range(MEL_BAND_COUNT)
        ),
    ]
)

_CONTOUR_DESCRIPTIONS = {
    "f0": ("pitch above the speaker's low pitch, interpolated where unvoiced", "semitones"),
    "en": ("energy", "times the speech level"),
    "plsr": ("speaking rate", "times the typical rate"),
}
_INDICATOR_DESCRIPTIONS = {
    "in_ipu": "1 within an inter-pausal unit: the speech between two pauses",
    "nucleus": "1 at a syllable's nucleus",
    "syllable_onset": "1 where a syllable begins",
}
PROSODY = pa.schema(
    [
        *_AUDIO_FIELDS,
        *(
            _create_field(f"{contour}_{name}", pa.float32(), description)
            for contour in _CONTOUR_DESCRIPTIONS
            for name, description in DISCONTINUITY_DESCRIPTIONS.items()
        ),
        _create_field("p", pa.float32(), "duration of the preceding pause", "s"),
        *(
            _create_field(f"{name}_contour", pa.float32(), *description_and_unit)
            for name, description_and_unit in _CONTOUR_DESCRIPTIONS.items()
        ),
        *(
            _create_field(name, pa.float32(), description)
            for name, description in _INDICATOR_DESCRIPTIONS.items()
        ),
    ]
)

VIDEO_FRAMES = pa.schema(
    [
        _create_field("stream", pa.int32(), "index of the video stream"),
        _create_seconds_field("time", "presentation time of the frame"),
        _create_field("peak", pa.float32(), "m(t): the largest change of any pixel", "grey levels"),
        _create_field(
            "area", pa.float32(), "n(t): the largest new ink, scaled to a height of 768", "px"
        ),
        _create_field("probability", pa.float32(), "p(t): probability of writing"),
        _create_field(
            "writing", pa.bool_(), "true if p(t) exceeds 0.5, or in a short gap in a stroke"
        ),
        _create_field(
            "decoded", pa.bool_(), "false if it was skipped, and its values are inferred"
        ),
    ]
)

_DETECTION_FIELDS = [
    _create_field("label", pa.string(), "uh, um or mm"),
    _create_field("score", pa.float64(), "the probability that this is a filler"),
    _create_field("model", pa.string(), "the model that detected it, as name@hash"),
]
FILLERS = pa.schema(
    [
        _create_seconds_field("start", "start time of the audio event"),
        _create_seconds_field("end", "end time"),
        *_DETECTION_FIELDS,
    ]
)
_WORD_PROBABILITY = _create_field(
    "word_probability", pa.float64(), "that a full cut removes a word"
)
CANDIDATES = pa.schema([*list(FILLERS)[:-1], _WORD_PROBABILITY])
EMBEDDINGS = pa.schema(
    [
        _create_seconds_field("start", "of a span that the default model has encoded"),
        _create_field("energy", pa.binary(), "of each 10 ms; little-endian float32", "dBFS"),
        _create_field("logits", pa.binary(), "two logits for each 10 ms; little-endian float32"),
        _create_field(
            "encoded", pa.binary(), "512 encoder outputs for each 20 ms; little-endian float16"
        ),
    ]
)
CUTS = pa.schema(
    [
        _create_seconds_field("start", "start time of the cut"),
        _create_seconds_field("end", "end time"),
        _create_seconds_field("filler_start", "start time of the detected audio event"),
        _create_seconds_field("filler_end", "end time of the detected audio event"),
        _create_field("label", pa.string(), "uh, um or mm; pause for a silence that is shortened"),
        *_DETECTION_FIELDS[1:],
        _create_field("action", pa.string(), "cut, mute or keep"),
        _create_field("reason", pa.string(), "why a filler is kept"),
    ]
)
PLANNED_CUTS = CUTS.append(_WORD_PROBABILITY)

LABELS = pa.schema(
    [
        _create_seconds_field("start", "start time of the labelled span"),
        _create_seconds_field("end", "end time"),
        _create_field("kind", pa.string(), "uh, um, mm, phone, syllable, other or labelled"),
        _create_field("text", pa.string(), "the original text of the label"),
    ]
)
TRAIN_SET = pa.schema(
    [
        _create_field("model", pa.string(), "the name of the model that was trained"),
        _create_field(
            "train_set", pa.string(), "a hash of the train set, as in the model's card.json"
        ),
        _create_field("group", pa.string(), "cross-validation keeps a group within one fold"),
        _create_seconds_field("duration", "the duration of the recording"),
        _create_field("labels", pa.string(), "the name of its label file in decisions/labels"),
        _create_field("fillers", pa.int32(), "the number of its labels that are fillers"),
    ]
)

LECTURES = pa.schema(
    [
        _create_field("source", pa.string(), "the file's path or URL"),
        _create_field("recording", pa.string(), "its id; NULL if the file could never be read"),
        _create_field("course", pa.string(), "parsed from the path with the settings' pattern"),
        _create_field("lecturer", pa.string(), "parsed from the path, or set with --lecturer"),
        _create_field("date", pa.date32(), "parsed from the path, or else the modification date"),
        _create_field("state", pa.string(), "waiting, held, changed, done or failed"),
        _create_field("error", pa.string(), "the error message, if it failed"),
        _create_field("cut_list", pa.string(), "the path or URL of its cut list"),
        _create_field("output", pa.string(), "the path or URL of the cleaned recording"),
        _create_field("options", pa.string(), "the options of its last run, as JSON"),
        _create_seconds_field("duration", "the duration of the recording"),
        _create_field(
            "found",
            pa.int32(),
            "the number of fillers in its cut list, excluding rejected ones and redactions",
        ),
        _create_field("cut", pa.int32(), "the number of those fillers that are cut or muted"),
        _create_seconds_field("saved", "the duration that the cuts remove"),
        _create_field(
            "views",
            pa.list_(pa.string()),
            "the paths of the lecture's additional files, such as its camera",
        ),
        _create_field(
            "warnings",
            pa.list_(pa.struct([("code", pa.string()), ("message", pa.string())])),
            "source content missing from its outputs, and other problems that need manual action",
        ),
    ]
)
DECISION = pa.schema(
    [
        _create_field("id", pa.string(), "Unix time in nanoseconds and a random suffix; sortable"),
        _create_field("verdict", pa.string(), "cut, mute, keep, drop, undo, approve or import"),
        _create_seconds_field("start", "of the edit"),
        _create_seconds_field("end", "of the edit"),
        _create_seconds_field("filler_start", "of the reviewed audio event"),
        _create_seconds_field("filler_end", "of the reviewed audio event"),
        _create_field("label", pa.string(), "the model's: uh, um or mm"),
        _create_field(
            "score", pa.float64(), "the model's; null for a filler that the reviewer added"
        ),
        _create_field(
            "subject",
            pa.string(),
            "the id undone, the edits and scope approved, or the list imported and its base",
        ),
        _create_field("origin", pa.string(), "page or list"),
        _create_seconds_field("sound_start", "of the file that the times refer to"),
        _create_field(
            "redaction", pa.bool_(), "whether the cut is a redaction; null if it is not stated"
        ),
    ]
)
BATCH = pa.schema(
    [
        _create_field(name, pa.int32(), "lectures")
        for name in ("done", "cached", "held", "waiting", "failed")
    ]
)
ENVELOPE = pa.schema([_create_field("level", pa.uint8(), "level of each 20 ms, for plotting")])
PACKET_INDEX = pa.schema(
    [
        _create_field("stream", pa.int32(), "index of the video stream"),
        _create_field("keyframes", pa.list_(pa.float64()), "presentation times", "s"),
        _create_field(
            "starts", pa.list_(pa.float64()), "of the spans in which the video is static", "s"
        ),
        _create_field("ends", pa.list_(pa.float64()), "of those spans", "s"),
    ]
)
ONSET_SIGNATURE = pa.schema(
    [_create_field("onset", pa.float16(), "level increase in each 40 ms", "dB")]
)
SEGMENT_MATCHES = pa.schema(
    [
        _create_seconds_field(
            "time", "midpoint, in the first file, of a span in which both files have audio"
        ),
        _create_seconds_field(
            "offset", "how much earlier that audio occurs in the second file; null if unmatched"
        ),
        _create_field("clearer", pa.float64(), "the first file's clarity minus the second's", "dB"),
        _create_field(
            "both_speak", pa.bool_(), "both files are near their speech level in the span"
        ),
    ]
)
SPANS = pa.schema(
    [
        _create_seconds_field("start", "of the span"),
        _create_seconds_field("end", "of the span"),
    ]
)
SILENCE = pa.schema(
    [
        _create_field("level", pa.float32(), "of each 10 ms, on the loudest microphone", "dB"),
        _create_field(
            "sound", pa.float32(), "the level of the foreground, which exceeds the noise", "dB"
        ),
        _create_field("voice", pa.float32(), "the harmonicity of the foreground"),
    ]
)

FINGERPRINT = pa.schema(
    [
        _create_field("fingerprint", pa.string(), "XXH3-128 of the whole file"),
        _create_field("source", pa.string(), "the hash of its path"),
    ]
)

TABLES = {
    "recordings": RECORDINGS,
    "audio_frames": AUDIO_FRAMES,
    "prosody": PROSODY,
    "video_frames": VIDEO_FRAMES,
    "fillers": FILLERS,
    "cuts": CUTS,
    "labels": LABELS,
    "train_sets": TRAIN_SET,
    "lectures": LECTURES,
}
