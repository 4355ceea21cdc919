"""Run the `unhem` command, in this process or as a subprocess."""

import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from unhem import cli


def start_cli(*arguments, env=None, **options):
    command = [Path(sys.executable).with_name("unhem"), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes | options)


def run_cli(*arguments, in_process=True, **options):
    """Run a command, in this process unless it starts services or needs its own environment."""
    if in_process and arguments[0] not in ("run", "serve", "train") and options.keys() <= {"cwd"}:
        return _run_in_process(list(map(str, arguments)), options.get("cwd", "."))
    with start_cli(*arguments, **options) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def _run_in_process(arguments, directory):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        chdir(directory),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
        patch.object(sys, "argv", ["unhem", *arguments]),
        patch.dict(os.environ),
        pytest.raises(SystemExit) as result,
    ):
        cli.main()
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
    return subprocess.CompletedProcess(arguments, result.value.code or 0, stdout, stderr)
