import time
from dataclasses import replace

from fpcore.config.settings import ClusterSettings
from tasks.batch import BACKFILL_PRIORITY
from tasks.runtime.services import open_cluster_backend


def test_weekly_chunk_runs_before_queued_backfill_chunks(store):
    with open_cluster_backend(store, ClusterSettings(workers=1)) as backend:
        backfill_executor = replace(backend, priority=BACKFILL_PRIORITY).create_context().executor
        queued = [
            backfill_executor.submit(lambda: time.sleep(0.3) or time.time()) for _ in range(10)
        ]
        queued[0].result()
        weekly_time = backend.create_context().executor.submit(time.time).result()
        assert sum(chunk.result() > weekly_time for chunk in queued) >= 4
