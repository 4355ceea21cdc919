import tomllib

from tests.helpers.cli import run_cli
from tests.helpers.paths import PROJECT_ROOT


def test_version_matches_pyproject():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    assert run_cli("--version").stdout == f"unhem {project['version']}\n"
