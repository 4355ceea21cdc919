import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fpcore.filesystem import files, locks


@pytest.fixture(params=["local", "s3"])
def lock_url(request, tmp_path, monkeypatch):
    if request.param == "local":
        return str(tmp_path / "locks/a.lock")
    request.getfixturevalue("bucket")
    monkeypatch.setattr(locks, "_S3_POLL_SECONDS", 0.02)
    return "s3://campus/locks/a.lock"


def test_lock_has_one_holder_at_a_time(lock_url):
    events = []

    def hold_briefly(index):
        time.sleep(0.03 * index)  # moto's conditional write is not atomic
        with locks.hold_lock(lock_url):
            events.append(index)
            time.sleep(0.2)
            events.append(index)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(hold_briefly, range(2)))
    assert events in ([0, 0, 1, 1], [1, 1, 0, 0])


def test_lock_of_a_killed_process_is_taken_over(lock_url, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    code = (
        "import os, sys\nfrom fpcore.filesystem.locks import hold_lock\n"
        "with hold_lock(sys.argv[1]): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, lock_url]).returncode == 9
    with locks.hold_lock(lock_url):
        assert files.exists(lock_url)


def test_s3_holder_learns_that_its_lease_was_taken(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.06)
    with pytest.raises(TimeoutError), locks.hold_lock("s3://campus/a.lock"):  # noqa: PT012
        bucket.files.pipe("campus/a.lock", b"another holder")
        time.sleep(0.2)
    assert bucket.files.cat("campus/a.lock") == b"another holder"
