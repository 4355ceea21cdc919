"""A local S3 server with the bucket `campus`."""

import s3fs
from moto.server import ThreadedMotoServer

from tests.helpers.ports import find_free_port


class S3Server:
    def __init__(self):
        self.endpoint = f"http://127.0.0.1:{find_free_port()}"
        self.start()
        self.files = s3fs.S3FileSystem(endpoint_url=self.endpoint, use_listings_cache=False)
        self.files.mkdir("campus")

    def start(self):
        self._server = ThreadedMotoServer("127.0.0.1", int(self.endpoint.rpartition(":")[2]), False)
        self._server.start()

    def stop(self):
        self._server.stop()
