"""Runs compose.yaml's topology as processes on loopback, and has its schedule clean a lecture.

python -m infra.processes    with PostgreSQL's `initdb`, SeaweedFS's `weed` and `socat` on the PATH
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
import s3fs

ROOT = Path(__file__).parent.parent
LECTURE = "PHY101/lecturer/2027-01-04.mp4"
PORTS = {"postgres": 15432, "s3": 14333, "prefect": 14200, "dask": 18786}
API = f"http://127.0.0.1:{PORTS['prefect']}/api"
S3 = f"http://127.0.0.1:{PORTS['s3']}"
SCHEDULER = f"tcp://127.0.0.1:{PORTS['dask']}"


def wait_until(
    description: str, condition: Callable[[], Any], timeout_seconds: float = 240
) -> None:
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(OSError, httpx.HTTPError):
            if condition():
                print(f"ok: {description}", flush=True)
                return
        time.sleep(0.5)
    raise SystemExit(f"failed: {description}")


def is_listening(name: str) -> bool:
    socket.create_connection(("127.0.0.1", PORTS[name])).close()
    return True


def main() -> None:
    directory = Path(tempfile.mkdtemp(prefix="unhem-infra-"))
    directory.chmod(0o755)
    print(f"logs are in {directory}")
    database_password, key, secret, password = (secrets.token_hex(16) for _ in range(4))
    # PostgreSQL won't run as root.
    owner = "postgres" if os.geteuid() == 0 else None
    excluded_prefixes = ("PREFECT_", "AWS_", "UNHEM_")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    } | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DO_NOT_TRACK": "1",
        "OMP_NUM_THREADS": "1",
        "PREFECT_HOME": str(directory / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_API_URL": API,
        "PREFECT_API_AUTH_STRING": f"operator:{password}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_ENDPOINT_URL": S3,
        "AWS_EC2_METADATA_DISABLED": "true",
        "UNHEM_CONFIG": str(ROOT / "infra/unhem.toml"),
        "UNHEM_CLUSTER__SCHEDULER": SCHEDULER,
        "UNHEM_SCHEDULE__CRON": "* * * * *",
    }

    with ExitStack() as stack:

        def start_process(
            name: str, command: str, user: str | None = None, **extra_environment: str
        ) -> subprocess.Popen[bytes]:
            log = stack.enter_context((directory / f"{name}.log").open("w"))
            process = subprocess.Popen(
                command.split(),
                env=environment | extra_environment,
                cwd=directory,
                user=user,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            stack.callback(stop_process, process)
            return process

        for name in ("postgres", "s3"):
            (directory / name).mkdir(0o700)
        (directory / "password").write_text(database_password)
        if owner:
            shutil.chown(directory / "postgres", owner)
        start_process(
            "initdb", "initdb -D postgres -U prefect -A scram-sha-256 --pwfile password", owner
        ).wait()
        (directory / "password").unlink()
        start_process(
            "postgres",
            f"postgres -D postgres -h 127.0.0.1 -p {PORTS['postgres']} -c unix_socket_directories=",
            owner,
        )
        start_process(
            "s3",
            "weed server -dir=s3 -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false "
            f"-volume.max=0 -master.volumeSizeLimitMB=1024 -s3.localSocket={directory}/socket "
            "-s3.port.iceberg=0 -s3.iam=false",
        )
        listen = f"TCP-LISTEN:{PORTS['s3']},bind=127.0.0.1,fork,reuseaddr,backlog=512"
        start_process("socat", f"socat {listen} UNIX-CONNECT:{directory}/socket")
        dask_options = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        start_process("scheduler", f"dask scheduler --port {PORTS['dask']} {dask_options}")
        start_process("dask", f"dask worker {SCHEDULER} --nworkers 2 --nthreads 1 {dask_options}")
        wait_until("PostgreSQL listens", lambda: is_listening("postgres"))
        start_process(
            "prefect",
            f"prefect server start --host 127.0.0.1 --port {PORTS['prefect']}",
            PREFECT_SERVER_API_AUTH_STRING=f"operator:{password}",
            PREFECT_SERVER_DATABASE_CONNECTION_URL=(
                f"postgresql+asyncpg://prefect:{database_password}@127.0.0.1:{PORTS['postgres']}/postgres"
            ),
        )
        wait_until("S3 answers its health check", lambda: httpx.get(f"{S3}/status").is_success)
        wait_until("S3 rejects an anonymous request", lambda: httpx.get(S3).status_code == 403)
        wait_until(
            "Prefect rejects an anonymous request",
            lambda: httpx.post(f"{API}/flows/filter").status_code == 401,
        )
        s3 = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=S3, use_listings_cache=False)
        s3.makedirs("lectures", exist_ok=True)
        deploy_process = start_process("deploy", "unhem serve --pool unhem")
        wait_until("the deployments are registered", lambda: deploy_process.poll() == 0)
        start_process("worker", "prefect worker start --pool unhem --type process")

        s3.put_file(str(ROOT / "examples/lecture.mp4"), f"lectures/recordings/{LECTURE}")
        wait_until(
            "the schedule cleans the recording", lambda: s3.exists(f"lectures/cleaned/{LECTURE}")
        )

        def query_api(kind: str) -> httpx.Response:
            return httpx.post(f"{API}/{kind}/filter", json={}, auth=("operator", password))

        wait_until(
            "the weekly run completes",
            lambda: any(
                run["name"].startswith("week of") and run["state_type"] == "COMPLETED"
                for run in query_api("flow_runs").json()
            ),
        )
        api_responses = "".join(
            query_api(kind).text for kind in ("flow_runs", "deployments", "logs", "artifacts")
        )
        wait_until(
            "Prefect stores no secret",
            lambda: all(s not in api_responses for s in (database_password, secret, password)),
            1,
        )
        subprocess.run(["unhem", "status"], env=environment, check=True)
    shutil.rmtree(directory)


def stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
