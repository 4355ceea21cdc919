"""A recording is the bytes of one file. Tasks pass this small reference to it around."""

from dataclasses import dataclass, replace

from fpcore.core.errors import UnhemError
from fpcore.core.take import Take
from fpcore.filesystem import files
from fpcore.media.probe import MediaInfo


@dataclass(frozen=True)
class Recording:
    url: str
    source_signature: str  # the `Stat.source_signature` of `url` when it was read
    media_url: str  # the URL to decode: `url`, or a cached copy if the file is a concatenation
    fingerprint: str
    info: MediaInfo
    take: Take  # its id is the fingerprint until the packets are scanned
    speech_stream: int | None  # None without audio
    speech_channel: int | None = None  # None selects the strongest mix of the channels
    stream_hash: str = ""  # of the packets of all streams, once they are scanned

    @property
    def name(self) -> str:
        return files.get_name(self.url)

    def check_unchanged(self) -> None:
        """Raise if the file was replaced, so that no result is stored under a wrong fingerprint."""
        if files.get_source_signature(self.url) != self.source_signature:
            raise UnhemError(f"{self.name} was changed while it was being read; run it again")

    def select_audio(self, track: int | None, channel: int | None) -> Recording:
        """Return the recording with the speech in `track` and `channel`, both counted from 1."""
        streams = self.info.audio_streams
        if not streams:
            raise UnhemError(
                f"{self.name} has no audio track; pass the file that holds the microphone"
            )
        if track and track > len(streams):
            raise UnhemError(
                f"{self.name} has no audio track {track}, only {len(streams)}; choose another"
            )
        stream = streams[track - 1] if track else self.speech_stream
        return replace(self, speech_stream=stream, speech_channel=channel and channel - 1)
