"""Choosing the packet at which to switch between two encodings of the same audio.

A decoder carries state from each packet to the next: half a window of overlap, and in Opus also the
band energies and the pitch from which the next packet is predicted. After a splice it has the state
of the first encoder, while the packets assume that of the second. So several splice points are
decoded, and the one that deviates least from the second encoding is chosen.
"""

from collections.abc import Sequence

import av
import numpy as np
from av.codec.context import Flags2

from fpcore.core.arrays import FloatArray
from fpcore.rendering.audio.packets import AudioPacket
from fpcore.rendering.track import SegmentSpliceError

_PREROLL_PACKETS = 12  # decoded before a splice point
_COMPARED_PACKETS = 4  # after a splice point
_MAX_CANDIDATES = 8


def take_until_splice(
    first: Sequence[AudioPacket], second: Sequence[AudioPacket], encoder: av.AudioCodecContext
) -> Sequence[AudioPacket]:
    """Return the prefix of `first` after which `second` continues with the least error.

    Raise `SegmentSpliceError` if the two have different timestamps or are too short.
    """
    if [packet.pts for packet in first] != [packet.pts for packet in second]:
        raise SegmentSpliceError
    expected = _decode_packets(second, encoder)
    energies = np.square(expected).sum(axis=1)

    def compute_splice_error(index: int) -> float:
        compared = slice(index, index + _COMPARED_PACKETS)
        spliced = [*first[index - _PREROLL_PACKETS : index], *second[compared]]
        actual = _decode_packets(spliced, encoder)[_PREROLL_PACKETS:]
        return float(np.square(actual - expected[compared]).sum())

    # The error grows with the signal energy, so only the quietest candidates are decoded.
    candidates = sorted(
        range(_PREROLL_PACKETS, len(second) - _COMPARED_PACKETS),
        key=lambda index: energies[index - 1 : index + _COMPARED_PACKETS].sum(),
    )
    if not candidates:
        raise SegmentSpliceError
    return first[: min(candidates[:_MAX_CANDIDATES], key=compute_splice_error)]


def _decode_packets(packets: Sequence[AudioPacket], encoder: av.AudioCodecContext) -> FloatArray:
    """Return one row per packet, with the samples of all channels."""
    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.extradata = encoder.extradata
    decoder.layout = encoder.layout
    decoder.sample_rate = encoder.sample_rate
    decoder.flags2 = Flags2.skip_manual
    frames = (frame for packet in packets for frame in decoder.decode(packet.to_av_packet()))
    return np.array([frame.to_ndarray().ravel() for frame in frames], np.float32)
