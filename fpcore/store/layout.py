"""Every path in a store. docs/store.md describes each directory."""

from dataclasses import dataclass

from fpcore.core.hashing import hash_values


@dataclass(frozen=True)
class Store:
    """A method that is given fewer arguments returns the directory that contains such files."""

    url: str

    @property
    def marker_url(self) -> str:
        return f"{self.url}/store.json"

    def get_cache_url(self, artifact: str, recording: str, key: str, part: int | str = 0) -> str:
        return f"{self.get_cache_directory(artifact, recording)}/{key}.{part}.parquet"

    def parse_cache_url(self, url: str) -> tuple[str, str, str] | None:
        """Return the artifact, recording and key of a cache file, or None for another `url`."""
        match url.removeprefix(self.url).split("/"):
            case "", "cache", artifact, recording, name:
                return artifact, recording, name.partition(".")[0]
        return None

    def get_cache_directory(self, *directories: str) -> str:
        return self._join("cache", *directories)

    def get_scratch_directory(self, *directories: str) -> str:
        return self.get_cache_directory("scratch", *directories)

    def get_fingerprint_url(self, source: str = "", signature: str = "") -> str:
        return self.get_cache_directory(
            "fingerprints", source and f"{hash_values(source, signature)}.parquet"
        )

    def get_batch_url(self, kind: str = "") -> str:
        return self.get_cache_directory("batches", kind and f"{kind}.parquet")

    def get_lock_url(self, key: str) -> str:
        return self.get_cache_directory("locks", f"{key}.lock")

    def get_table_url(self, name: str, recording: str = "", part: str = "part") -> str:
        return self._join("tables", name, recording and f"recording={recording}/{part}.parquet")

    def get_lecture_row_url(self, lecture_id: str = "") -> str:
        return self._join("tables", "lectures", lecture_id and f"{lecture_id}.parquet")

    def get_labels_url(self, recording: str, key: str) -> str:
        return self._join("decisions", "labels", f"recording={recording}", f"{key}.parquet")

    def get_log_url(self, take_id: str = "", lecture_id: str = "") -> str:
        directory = take_id and f"take={take_id}/lecture={lecture_id}"
        return self._join("decisions", "reviews", directory)

    def get_lecture_url(self, lecture_id: str = "") -> str:
        return self._join("history", "lectures", lecture_id and f"{lecture_id}.json")

    def get_index_url(self, key: str, lecture_id: str = "") -> str:
        return self._join("history", "index", key, lecture_id)

    def get_manifest_url(self, manifest_id: str = "") -> str:
        return self._join("history", "publications", manifest_id and f"{manifest_id}.json")

    def get_claim_url(self, output_key: str = "") -> str:
        """Return the file that names the manifest of the output whose URL has this hash."""
        return self._join("history", "outputs", output_key)

    def get_hold_policy_url(self, output_directory: str = "") -> str:
        name = output_directory and f"{hash_values(output_directory)}.json"
        return self._join("history", "holds", name)

    def get_snapshot_url(self, name: str) -> str:
        return self._join("history", "lists", f"{name}.json")

    def get_offset_url(self, recording: str, other_recording: str = "") -> str:
        name = other_recording and f"{other_recording}.json"
        return self._join("history", "offsets", recording, name)

    def get_revocation_url(self, lecturer_key: str) -> str:
        return self._join("history", "links", hash_values(lecturer_key))

    def get_model_directory(self, name: str) -> str:
        return self._join("models", name)

    def get_adapters_url(self, lecturer_key: str | None = None) -> str:
        name = "" if lecturer_key is None else hash_values(lecturer_key)
        return self._join("models", ".lecturers", name)

    def _join(self, *parts: str) -> str:
        return "/".join([self.url, *filter(None, parts)])
