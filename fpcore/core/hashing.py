"""XXH3-128 hashes for cache keys and content ids."""

import json
from dataclasses import asdict
from typing import Any

import xxhash


def hash_values(*values: Any) -> str:
    """Return the hash of `values`, which are JSON values or dataclasses of them.

    A dataclass's field names are part of the hash, so pass none for a hash that must be stable.
    """
    return hash_bytes(json.dumps(values, sort_keys=True, default=asdict).encode())


def hash_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)
