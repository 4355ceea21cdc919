"""Named arrays as an npz file. Nothing is ever unpickled."""

import io
from typing import Any

import numpy as np

Arrays = dict[str, Any]


def pack_arrays(arrays: Arrays) -> bytes:
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(weights: bytes) -> Arrays:
    with np.load(io.BytesIO(weights), allow_pickle=False) as arrays:
        return dict(arrays)
