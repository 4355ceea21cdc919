import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest
import s3fs
import yaml

from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.polling import wait_until
from tests.helpers.ports import find_free_port

SERVICES = yaml.safe_load((PROJECT_ROOT / "infra/compose.yaml").read_text())["services"]


def test_only_s3_and_the_ui_are_published_and_dask_is_unreachable():
    published = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert published == ["127.0.0.1:8333:8333", "127.0.0.1:4200:4200"]
    assert SERVICES["seaweed"]["network_mode"] == "none"
    assert SERVICES["scheduler"]["networks"] == SERVICES["dask"]["networks"] == ["inside"]


@pytest.mark.skipif(
    not all(map(shutil.which, ("weed", "socat", "unshare", "ip"))),
    reason="needs SeaweedFS's weed, socat, unshare and ip on the PATH",
)
def test_seaweedfs_without_a_network_serves_only_authenticated_s3():
    with ExitStack() as stack:
        # A socket's path must be short, which that of a test's tmp_path isn't.
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        port = find_free_port()
        Path(directory, "data").mkdir()

        def start_service(command_prefix, service):
            line = SERVICES[service]["command"].replace("/socket/", f"{directory}/")
            line = line.replace("/data", "data").replace(":8333,", f":{port},bind=127.0.0.1,")
            process = subprocess.Popen(
                [*command_prefix, *line.split()], cwd=directory, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        no_network = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec weed "$@"', "-"]
        weed, gateway = start_service(no_network, "seaweed"), start_service(["socat"], "s3")
        endpoint = f"http://127.0.0.1:{port}"
        assert wait_until(lambda: httpx.get(endpoint).status_code) == 403
        (s3 := s3fs.S3FileSystem(endpoint_url=endpoint)).mkdir("lectures")
        s3.pipe_file("lectures/a", b"audio")
        assert s3.cat_file("lectures/a") == b"audio"

        assert os.readlink(f"/proc/{weed.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        table = [
            line.split() for line in Path(f"/proc/{weed.pid}/net/tcp").read_text().splitlines()
        ]
        listening = [row[1].split(":") for row in table if row[3] == "0A"]
        assert {address for address, _ in listening} == {"0100007F"}  # 127.0.0.1 in its namespace
        assert 8181 not in {int(number, 16) for _, number in listening}  # Iceberg's
        assert [c.laddr.port for c in gateway.net_connections() if c.status == "LISTEN"] == [port]
