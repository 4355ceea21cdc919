"""The third-party tools that unhem is timed against, each in its own virtual environment."""

import subprocess
import sys
from pathlib import Path


def _install_tool(cache_directory: Path, name: str, executable: str, *requirements: str) -> Path:
    """Return the path of `executable`, creating the environment `name` if it is missing."""
    environment = cache_directory / "peers" / name
    path = environment / "bin" / executable
    if not path.exists():
        uv = [sys.executable, "-m", "uv"]
        subprocess.check_call([*uv, "venv", "--quiet", "--clear", environment])
        subprocess.check_call(
            [*uv, "pip", "install", "--quiet", "--python", environment, *requirements]
        )
    return path


def install_smartcut(cache_directory: Path) -> Path:
    return _install_tool(cache_directory, "smartcut", "smartcut", "smartcut")


def install_erm(cache_directory: Path) -> list[str | Path]:
    """Return erm's command line, with a CTranslate2 conversion of openai/whisper-small."""
    model = cache_directory / "peers" / "whisper-small"
    if not model.exists():
        requirements = "torch", "transformers", "ctranslate2"
        converter = _install_tool(
            cache_directory, "conv", "ct2-transformers-converter", *requirements
        )
        options = ["--quantization", "int8", "--copy_files", "tokenizer.json"]
        subprocess.check_call(
            [converter, "--model", "openai/whisper-small", "--output_dir", model, *options]
        )
    pins = "av<19", "librosa<1", "numba>=0.64"  # with other versions, erm can't read M4A files
    executable = _install_tool(cache_directory, "erm", "erm", "erm==0.4.*", *pins)
    report = cache_directory / "erm.json"
    return [executable, "--model", model, "--device", "cpu", "--dry-run", "--json", report]
