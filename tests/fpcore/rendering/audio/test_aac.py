import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpcore
from fpcore.core.timeline import Span, TimeMap
from synthetic.encode import write_lecture
from tests.fpcore.rendering.audio.expected_audio import compute_expected_audio
from tests.helpers.media import read_samples
from tests.helpers.signals import synthesize_tones


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "sweep.m4a"
    write_lecture(path, synthesize_tones(6), 48_000)
    return path


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 590), st.integers(1, 60)), min_size=1, max_size=8))
def test_spliced_aac_is_the_source_without_the_cuts_and_has_no_click(sweep, cuts_centiseconds):
    cuts = [(start / 100, min(6, (start + length) / 100)) for start, length in cuts_centiseconds]
    fpcore.render(sweep, cuts, output_path := sweep.with_name("out.m4a"), overwrite=True)
    quantized_cuts = TimeMap([Span(*cut) for cut in cuts], 6).quantize_cuts(1024 / 48_000).cuts
    expected, outside_fades = compute_expected_audio(
        read_samples(sweep)[0][: 6 * 48_000], 48_000, quantized_cuts
    )
    samples = read_samples(output_path)[0]
    assert 0 <= len(samples) - len(expected) <= 1024
    inner = slice(1024, len(expected) - 1024)
    assert np.abs(samples[inner] - expected[inner])[outside_fades[inner]].max() < 0.03
    # Without a crossfade, this signal would jump by up to 0.6 at a join.
    assert np.abs(np.diff(samples[inner], 2)).max() < 0.01
