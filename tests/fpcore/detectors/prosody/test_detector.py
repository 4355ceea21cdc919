import numpy as np

from fpcore.detectors.prosody.detector import dump_weights, load
from fpcore.detectors.weights import unpack_arrays
from tests.helpers.paths import PROJECT_ROOT


def test_bundled_weights_keep_stored_names_in_round_trip():
    (path,) = (PROJECT_ROOT / "fpcore/models/prosody").glob("*.npz")
    weights = path.read_bytes()
    np.testing.assert_equal(unpack_arrays(dump_weights(load(weights))), unpack_arrays(weights))
