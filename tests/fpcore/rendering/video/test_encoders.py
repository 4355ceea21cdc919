import av
import numpy as np
import pytest

import fpcore
from fpcore.rendering.video.encoders import FrameProperties

HDR_PARAMETERS = (
    "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
)
HDR_PARAMETERS += ":max-cll=1000,400"


def write_video(path, codec, pixel_format="yuv420p", size=(64, 64), options=None, mirrored=False):
    with av.open(str(path), "w") as output:
        stream = output.add_stream(
            codec, 25, options, width=size[0], height=size[1], pix_fmt=pixel_format
        )
        if mirrored:
            stream.set_display_rotation(0, hflip=True)
        for index in range(100):
            pixels = np.full((size[1], size[0], 3), 2 * index, np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode(None))
    return path


def render_and_decode(source, name=None, video="exact"):
    """Return the output's (codec, profile, pixel format), frames, warnings and frame properties."""
    output_path = source.with_name(name) if name else source.with_stem("out")
    warnings = fpcore.render(source, [(1.2, 1.8)], output_path, video=video).notes
    with av.open(str(output_path)) as container:
        frames = list(container.decode(video=0))
        codec = container.streams.video[0].cctx
        assert len(frames) == pytest.approx(85, abs=1)
        return (
            (codec.name, codec.profile, codec.pix_fmt),
            frames,
            warnings,
            FrameProperties.load(str(output_path), 0),
        )


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "size", "output_name"),
    [
        ("a.ts", "libx264", "yuv420p", (64, 64), None),
        ("a.mp4", "libx264", "yuv444p", (65, 49), None),
        ("a.mov", "prores_ks", "yuv422p10le", (64, 64), "a.mp4"),
    ],
)
def test_reencoded_h264_is_compatible_with_hardware_decoders(
    tmp_path, name, codec, pixel_format, size, output_name
):
    video_format, frames, warnings, _ = render_and_decode(
        write_video(tmp_path / name, codec, pixel_format, size), output_name, "retime"
    )
    assert video_format == ("h264", "High", "yuv420p")
    assert (frames[0].width, frames[0].height) == tuple(side + side % 2 for side in size)
    assert any("subsampled to 4:2:0" in warning for warning in warnings) == (
        pixel_format != "yuv420p"
    )


def test_hdr_hevc_keeps_its_profile_and_metadata(tmp_path):
    options = {
        "x265-params": f"log-level=none:transfer=smpte2084:colorprim=bt2020:{HDR_PARAMETERS}"
    }
    source = write_video(tmp_path / "a.mp4", "libx265", "yuv420p10le", options=options)
    video_format, frames, warnings, properties = render_and_decode(source)
    assert (video_format, warnings) == (("hevc", "Main 10", "yuv420p10le"), ())
    assert (properties.hdr_parameters, frames[0].color_trc) == (f":{HDR_PARAMETERS}", 16)


@pytest.mark.parametrize("video", ["retime", "exact"])
def test_interlacing_and_mirroring_are_preserved(tmp_path, video):
    options = {"flags": "+ildct+ilme", "g": "25"}
    source = write_video(tmp_path / "a.mp4", "libx264", options=options, mirrored=True)
    _, frames, _, properties = render_and_decode(source, video=video)
    assert all(frame.interlaced_frame for frame in frames)
    assert (
        properties.display_matrix == FrameProperties.load(str(source), 0).display_matrix is not None
    )


def test_video_in_ogg_is_encoded_as_vp8(tmp_path):
    assert render_and_decode(write_video(tmp_path / "a.ogv", "libvpx"))[0][0] == "vp8"
