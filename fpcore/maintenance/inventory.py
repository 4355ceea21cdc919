"""Every file of a store, with the old versions that a bucket keeps of it."""

import errno
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fpcore.filesystem import files
from fpcore.store.layout import Store

_UNVERSIONED_ID = "null"  # of an object that was written while versioning was off
_PERMANENT_DIRECTORY_DEPTH = 3


@dataclass(frozen=True)
class _ObjectVersion:
    id: str
    is_latest: bool
    is_delete_marker: bool


class StoreInventory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.current = {f"{store.url}/{p}": stat for p, stat in files.list_files(store.url).items()}
        self._versions: dict[str, list[_ObjectVersion]] = {}  # the newest first
        self.is_complete = True  # else the bucket may have versions that cannot be listed
        if files.is_remote(store.url):
            try:
                self._versions = _list_versions(store.url)
            except OSError as error:
                if not (isinstance(error, PermissionError) or error.errno == errno.ENOSYS):
                    raise
                self.is_complete = False

    @property
    def urls(self) -> set[str]:
        return {*self.current, *self._versions}

    @contextmanager
    def restore_deleted(self, directories: Iterable[str]) -> Iterator[Store]:
        """Yield a temporary store with the last version of each deleted file in `directories`."""
        prefixes = tuple(f"{directory}/" for directory in directories)

        def download_last_version(url: str) -> None:
            if last := next((v for v in self._versions[url] if not v.is_delete_marker), None):
                # For a concurrent download, s3fs would first request the latest version's size.
                data = files.get_filesystem(url).cat_file(
                    url, version_id=last.id, max_concurrency=1
                )
                files.write_bytes(directory + url.removeprefix(self._store.url), data)

        deleted_urls = self._versions.keys() - self.current.keys()
        with TemporaryDirectory() as directory:
            files.map_urls(
                download_last_version, [u for u in deleted_urls if u.startswith(prefixes)]
            )
            yield Store(files.normalize_url(directory))

    def erase_files(self, urls: Collection[str], keep_latest: bool = False) -> str | None:
        """Delete every version of `urls`. Return the reason if some remain."""
        if files.is_remote(self._store.url):
            errors = files.map_urls(
                partial(self._erase_object, keep_latest=keep_latest), sorted(urls)
            )
            return next(filter(None, errors), None)
        if not keep_latest:
            for url in urls:
                self._erase_local_file(url)
        return None

    def _erase_local_file(self, url: str) -> None:
        files.remove_file(url)
        depth = url.removeprefix(self._store.url).count("/")
        with suppress(OSError):  # only an empty directory is deleted
            for directory in Path(url).parents[: max(0, depth - _PERMANENT_DIRECTORY_DEPTH)]:
                directory.rmdir()

    def _erase_object(self, url: str, keep_latest: bool) -> str | None:
        versions = [v for v in self._versions.get(url, ()) if not (keep_latest and v.is_latest)]
        version_ids = [v.id for v in reversed(versions)]  # the oldest first, so that none reappears
        try:
            # Naming a version requires a permission that an unversioned bucket should not need.
            if not keep_latest and url in self.current and version_ids in ([], [_UNVERSIONED_ID]):
                response = files.call_s3("delete_object", url)
                if not response.get("DeleteMarker"):
                    return None
                if not self.is_complete:
                    return "the bucket keeps versions, and these keys lack s3:ListBucketVersions"
                version_ids.append(response["VersionId"])
            for version_id in version_ids:
                files.call_s3("delete_object", url, VersionId=version_id)
        except PermissionError as error:
            return (
                f"the bucket refuses to delete {url} ({files.describe_os_error(error)}); "
                "that needs s3:DeleteObject and s3:DeleteObjectVersion, "
                "and no Object Lock or legal hold"
            )
        return None


def _list_versions(directory: str) -> dict[str, list[_ObjectVersion]]:
    bucket, _, prefix = f"{directory}/".removeprefix("s3://").partition("/")
    versions = defaultdict(list)
    markers: dict[str, str] = {}
    while True:
        page = files.get_filesystem(directory).call_s3(
            "list_object_versions", Bucket=bucket, Prefix=prefix, **markers
        )
        for section in ("Versions", "DeleteMarkers"):
            for item in page.get(section, ()):
                version = _ObjectVersion(item["VersionId"], item["IsLatest"], section != "Versions")
                versions[f"s3://{bucket}/{item['Key']}"].append(version)
        if not page.get("IsTruncated"):
            return {
                url: sorted(each, key=lambda v: not v.is_latest) for url, each in versions.items()
            }
        names = ("KeyMarker", "VersionIdMarker")
        markers = {name: page[f"Next{name}"] for name in names if page.get(f"Next{name}")}
