"""Writes a figure to an image file."""

from pathlib import PurePath

from matplotlib.figure import Figure

from fpcore.core.errors import UsageError
from fpcore.filesystem import files

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def validate_image_suffix(url: str) -> None:
    if PurePath(url).suffix.lower() not in _IMAGE_SUFFIXES:
        raise UsageError(f"{files.get_name(url)} must end in one of {', '.join(_IMAGE_SUFFIXES)}")


def save_figure(figure: Figure, url: str) -> None:
    """Write `figure` atomically to `url`, in the format that its suffix names."""
    validate_image_suffix(url)
    with files.atomic_write(url, PurePath(url).suffix) as path:
        figure.savefig(path, dpi=120)
