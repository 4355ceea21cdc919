import numpy as np
import pytest

from fpcore.features.discontinuity import (
    DISCONTINUITY_NAMES,
    compute_discontinuity,
    compute_pause_seconds,
)


def compute_reference_features(s1, s2):
    """Return table 1 of Reichel et al. for the segments `s1` and `s2`, with explicit fits."""
    time = np.arange(100) / 100
    scaled_time = np.linspace(-1, 1, 50)
    joint = np.r_[s1, s2]
    t1, t2 = time[:50], time[50:]
    f1, f2, fc = np.polyfit(t1, s1, 1), np.polyfit(t2, s2, 1), np.polyfit(time, joint, 1)
    y1, y2, yc = np.polyval(f1, t1), np.polyval(f2, t2), np.polyval(fc, time)
    c1, c2 = np.polyfit(scaled_time, s1, 3), np.polyfit(scaled_time, s2, 3)

    def compute_rmsd(a, b):
        return np.sqrt(np.mean((a - b) ** 2))

    return {
        "dlt": s2[0] - s1[-1],
        "res": y2[0] - y1[-1],
        "ry1": compute_rmsd(yc[:50], y1),
        "ry2": compute_rmsd(yc[50:], y2),
        "ryc": compute_rmsd(yc, np.r_[y1, y2]),
        "ry2e": compute_rmsd(np.polyval(f1, t2), y2),
        "rx1": compute_rmsd(yc[:50], s1),
        "rx2": compute_rmsd(yc[50:], s2),
        "rxc": compute_rmsd(yc, joint),
        "rr1": compute_rmsd(yc[:50], s1) / compute_rmsd(y1, s1),
        "rr2": compute_rmsd(yc[50:], s2) / compute_rmsd(y2, s2),
        "rrc": compute_rmsd(yc, joint) / compute_rmsd(np.r_[y1, y2], joint),
        "ra1": f1[0],
        "ra2": f2[0],
        "dlt_ra": f2[0] - f1[0],
        **{f"dlt_c{3 - i}": c2[i] - c1[i] for i in range(4)},
        "eucl_c": np.linalg.norm(c2 - c1),
        "corr_c": np.corrcoef(c1, c2)[0, 1],
        "v1": s1.var(),
        "v2": s2.var(),
        "vc": joint.var(),
        "vr": (s1.var() + s2.var()) / 2 / joint.var(),
        "dlt_v": s2.var() - s1.var(),
        "m1": s1.mean(),
        "m2": s2.mean(),
        "dlt_m": s2.mean() - s1.mean(),
    }


CONTOUR = 8 + np.cumsum(np.random.default_rng(0).normal(0, 0.3, 5000))
IN_IPU = np.ones(5000, bool)
IN_IPU[3000:3040] = False


@pytest.mark.parametrize(
    ("boundary", "s1_end"), [(50, 50), (2048, 2048), (3040, 3000), (4900, 4900)]
)
def test_closed_forms_match_explicit_fits_with_first_segment_before_pause(boundary, s1_end):
    s1, s2 = CONTOUR[s1_end - 50 : s1_end], CONTOUR[boundary : boundary + 50]
    row = compute_discontinuity(CONTOUR, IN_IPU)[boundary]
    actual = dict(zip(DISCONTINUITY_NAMES, row, strict=True))
    assert actual == pytest.approx(compute_reference_features(s1, s2), rel=1e-4, abs=1e-6)


def test_constant_contour_has_finite_features():
    assert np.isfinite(compute_discontinuity(np.zeros(20), np.zeros(20, bool))).all()


def test_pause_duration_is_reported_at_end_of_pause():
    assert compute_pause_seconds(IN_IPU)[[2990, 3040, 3100]] == pytest.approx([0, 0.4, 0])
