"""Records the notifications that were sent about each lecture, so that none is repeated."""

from collections import defaultdict

from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.store.layout import Store


class SentLog:
    """An empty file for each lecture and topic, whose name has a hash of the `content`.

    One listing therefore reads the whole log. If the store fails, a notification may be repeated.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[tuple[str, str], set[str]] = defaultdict(set)
        with files.suppress_storage_errors():
            for name in files.list_names(store.get_cache_directory("notices")):
                if name.count(".") == 2 and not name.startswith("."):
                    lecture_id, topic, key = name.split(".")
                    self._keys[lecture_id, topic].add(key)

    def list_lecture_ids(self, topic: str) -> list[str]:
        return [lecture_id for lecture_id, each in list(self._keys) if each == topic]

    def has_entry(self, lecture_id: str, topic: str, content: object) -> bool:
        return hash_values(content) in self._keys.get((lecture_id, topic), ())

    def replace_entry(self, lecture_id: str, topic: str, content: object) -> None:
        if not self.has_entry(lecture_id, topic, content):
            self.remove_entry(lecture_id, topic)
            self._keys[lecture_id, topic] = {hash_values(content)}
            with files.suppress_storage_errors():
                files.write_bytes(self._get_url(lecture_id, topic, hash_values(content)), b"")

    def remove_entry(self, lecture_id: str, topic: str) -> None:
        for key in self._keys.pop((lecture_id, topic), ()):
            with files.suppress_storage_errors():
                files.remove(self._get_url(lecture_id, topic, key))

    def _get_url(self, *parts: str) -> str:
        return self._store.get_cache_directory("notices", ".".join(parts))
