"""The fingerprint of each source file by its URL and signature, so that it is hashed once."""

from fpcore.core.hashing import hash_values
from fpcore.store import schemas
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, read_row, write_table


def find_fingerprint(url: str, signature: str, store: Store) -> str | None:
    row = read_row(store.get_fingerprint_url(url, signature))
    return row["fingerprint"] if row else None


def save_fingerprint(url: str, signature: str, fingerprint: str, store: Store) -> None:
    row = {"fingerprint": fingerprint, "source": hash_values(url)}
    write_table(store.get_fingerprint_url(url, signature), build_table(schemas.FINGERPRINT, [row]))
