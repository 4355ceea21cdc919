"""Sets up .venv from the lock file, then runs one job in it. Needs only Python and pip.

python3 dev.py example   the Prefect flow on examples/lecture.mp4, into cleaned/
python3 dev.py test      the tests; further arguments go to pytest
python3 dev.py lint      ruff, mypy and import-linter
python3 dev.py wheels    checks that no system that unhem supports needs a compiler
python3 dev.py lock      regenerates requirements.lock, with the latest release of each library
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
UV_VENV = ROOT / "build/uv"
BIN = "Scripts" if os.name == "nt" else "bin"
PLATFORMS = ("x86_64-manylinux_2_28", "x86_64-pc-windows-msvc", "aarch64-apple-darwin")
MIN_MACOS_VERSION = "14.0"  # of av's wheels
# The tests keep every core busy, and these libraries' own threads would spin while they wait.
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
JOBS = {
    "example": ["unhem run examples/lecture.mp4 --out cleaned"],
    "test": ["python -m pytest --numprocesses 3 --dist loadfile"],  # some mostly wait
    "lint": ["ruff check", "ruff format --check", "mypy", "lint-imports"],
    # First the versions that a user gets, then whether each has a wheel. Asked for wheels from
    # the start, uv would go back to older versions, which a user's install doesn't.
    "wheels": [
        f"uv pip compile --quiet --upgrade --python-platform {system} "
        + step.format(chosen=f"build/wheels/{system}.txt")
        for system in PLATFORMS
        for step in (
            "pyproject.toml --output-file {chosen}",
            "{chosen} --only-binary :all: --output-file {chosen}",
        )
    ],
    "lock": [
        "uv pip compile pyproject.toml --group dev --universal --upgrade "
        "--no-header --no-annotate --quiet --output-file requirements.lock"
    ],
}


def run_command(command: str, *arguments: str) -> None:
    program, *fixed_arguments = command.split()
    if program == "uv" and not shutil.which("uv", path=UV_VENV / BIN):
        venv.create(UV_VENV, with_pip=True, symlinks=os.name != "nt")
        subprocess.check_call([UV_VENV / BIN / "python", "-m", "pip", "install", "--quiet", "uv"])
    path = (UV_VENV if program == "uv" else VENV) / BIN / program
    environment = os.environ | {
        "VIRTUAL_ENV": str(VENV),
        "MACOSX_DEPLOYMENT_TARGET": MIN_MACOS_VERSION,
    }
    environment |= dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start hundreds of processes
    if status := subprocess.call([path, *fixed_arguments, *arguments], cwd=ROOT, env=environment):
        sys.exit(status)


def create_environment() -> None:
    """Create .venv if it is outdated, with the Python in .python-version, which uv can fetch."""
    names = (".python-version", "requirements.lock", "pyproject.toml")
    specification = b"".join((ROOT / name).read_bytes() for name in names)
    digest = hashlib.sha256(specification).hexdigest()
    digest_path = VENV / "installed"
    if not digest_path.exists() or digest_path.read_text() != digest:
        run_command("uv venv --quiet --clear")
        run_command("uv pip install --quiet -r requirements.lock -e .")
        digest_path.write_text(digest)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    if sys.argv[1] != "lock":  # the old lock file may no longer install
        create_environment()
    for command in JOBS[sys.argv[1]]:
        run_command(command, *sys.argv[2:])
