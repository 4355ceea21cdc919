"""The registry of cached results and tables. Pruning, publishing and the dictionary read it."""

from dataclasses import dataclass

from fpcore.core.hashing import hash_values


@dataclass(frozen=True)
class Stage:
    version: int  # increase it whenever the stage's output changes
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Artifact:
    """A result in cache/<name>/<recording>/."""

    description: str
    table: str | None = None  # publishes it, and so names the version that is in use
    is_bulky: bool = False  # `prune --older-than` deletes it even if it is in use
    is_pairwise: bool = False  # it has a key for each other recording, and none is superseded


STAGES = {
    "ingest": Stage(3),
    "survey": Stage(3, ("ingest",)),
    "features": Stage(2, ("ingest",)),
    "align": Stage(1, ("features",)),
    "fillers": Stage(4, ("features",)),
    "gate": Stage(4, ("survey",)),
    "plan": Stage(6, ("fillers", "gate")),
    "render": Stage(7, ("survey", "gate")),
    "assemble": Stage(1, ("features",)),
    "train": Stage(3, ("assemble",)),
}

ARTIFACTS = {
    "ingest": Artifact("the container's format and streams", "recordings"),
    "joined": Artifact("a playable copy of a file that consists of several", is_bulky=True),
    "survey": Artifact("the take, the hash of all streams, keyframes and static video"),
    "mel": Artifact("the features of the neural detector", is_bulky=True),
    "cepstral": Artifact("the features of the `gmm` detector", "audio_frames", is_bulky=True),
    "prosody": Artifact("the features of the `prosody` detector", "prosody", is_bulky=True),
    "outline": Artifact("the waveform envelope"),
    "opening": Artifact("the onset signature, by which files are matched"),
    "places": Artifact("the alignment with another recording", is_pairwise=True),
    "other_sound": Artifact("the audio that a view has and its main file lacks"),
    "silence": Artifact("the audio activity, for shortening pauses"),
    "fillers": Artifact("a model's detections", "fillers"),
    "gate": Artifact("handwriting and other changes of the video", "video_frames"),
    "cuts": Artifact("the cuts that the audio allows"),
    "encoder": Artifact("embeddings of labelled segments, for training", is_bulky=True),
}


def get_stage_version(*stages: str) -> str:
    """Return a hash of the versions of `stages` and of all their inputs."""
    return hash_values(
        [(name, STAGES[name].version, get_stage_version(*STAGES[name].inputs)) for name in stages]
    )
