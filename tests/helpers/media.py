"""Write test recordings, and read them back without using the product's decoders."""

import io

import av
import numpy as np

from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import SPEECH_RATE, synthesize_speech


def create_take_variant(number):
    """Return the example's bytes with its last audio packet padded, which makes a new take."""
    with av.open(str(EXAMPLE_PATH)) as source, av.open(copy := io.BytesIO(), "w", "mp4") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        last_packet = [packet for packet in packets if packet.stream.type == "audio"][-1]
        padded = av.Packet(bytes(last_packet) + bytes(number + 1))
        padded.pts, padded.dts, padded.duration = (
            last_packet.pts,
            last_packet.dts,
            last_packet.duration,
        )
        padded.time_base = last_packet.time_base
        for packet in packets:
            index, packet = packet.stream_index, padded if packet is last_packet else packet
            packet.stream = streams[index]
            output.mux(packet)
    return copy.getvalue()


def remux_with_new_title(path, output_path=None):
    """Remux `path` with a changed title tag, in place or to `output_path`; return the path."""
    new_path = output_path or path.with_stem("retagged")
    with av.open(str(path)) as source, av.open(str(new_path), "w") as output:
        output.metadata["title"] = f"{source.metadata.get('title', '')}x"
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size:
                packet.stream = streams[packet.stream_index]
                output.mux(packet)
    return output_path or new_path.replace(path)


def write_take(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(create_take_variant(number))
    return path


def read_samples(path, track=0, rate=None):
    """Return the first channel's samples, ignoring timestamps, and the sample rate."""
    with av.open(str(path)) as container:
        stream = container.streams.audio[track]
        resampler = av.AudioResampler("fltp", rate=rate)
        frames = [f for frame in container.decode(stream) for f in resampler.resample(frame)]
        return np.hstack([frame.to_ndarray()[0] for frame in frames]), rate or stream.cctx.rate


def read_packets(path, stream_type):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(**{stream_type: 0}) if packet.size]


def read_frame_levels(path):
    """Return the presentation time and the mean grey level of each frame, as two arrays."""
    with av.open(str(path)) as container:
        start_seconds = (container.start_time or 0) / 1e6
        frames = container.decode(video=0)
        return np.array(
            [
                (frame.time - start_seconds, frame.to_ndarray(format="gray").mean())
                for frame in frames
            ]
        ).T


def write_tracks(path, *tracks, rate=48_000, codec="aac"):
    """Write an audio file with one track for each mono or (2, samples) array in `tracks`."""
    with av.open(str(path), "w") as output:
        arrays = [np.ascontiguousarray(np.atleast_2d(track), np.float32) for track in tracks]
        layouts = ["mono" if len(array) == 1 else "stereo" for array in arrays]
        streams = [output.add_stream(codec, rate, layout=layout) for layout in layouts]
        for stream, array, layout in zip(streams, arrays, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(array, "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def write_labelled_speech(path, filler_count, seed):
    """Write synthetic speech and its label file, and return the spans of the fillers."""
    samples, spans = synthesize_speech(filler_count, seed)
    write_tracks(path, samples, rate=SPEECH_RATE, codec="pcm_s16le")
    path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\tee\n" for start, end in spans))
    return spans


def write_sync_pattern(path, seconds, fps=30, codecs=("libx264", "aac"), start=0):
    """Write a video with a simultaneous white frame and beep at every whole second."""
    time = np.arange(seconds * 48_000) / 48_000
    beeps = (0.5 * np.sin(2 * np.pi * 1000 * time) * (time % 1 < 0.05)).astype(np.float32)
    with av.open(str(path), "w") as output:
        video = output.add_stream(codecs[0], fps, width=64, height=64)
        audio = output.add_stream(codecs[1], 48_000, layout="mono", bit_rate=96_000)
        for second in range(seconds):
            for index in range(fps):
                grey = np.full((64, 64), 255 if index == 0 else 40, np.uint8)
                frame = av.VideoFrame.from_ndarray(grey, "gray")
                frame.pts = (start + second) * fps + index
                output.mux(video.encode(frame))
            audio_frame = av.AudioFrame.from_ndarray(beeps[None, :48_000], "fltp", "mono")
            audio_frame.sample_rate, audio_frame.pts = 48_000, (start + second) * 48_000
            output.mux(audio.encode(audio_frame))
        output.mux([*video.encode(None), *audio.encode(None)])
    return path
