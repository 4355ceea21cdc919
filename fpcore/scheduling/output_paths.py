"""Chooses the URLs of each recording's output and cut list."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from fpcore.core.cut_list import LIST_SUFFIX
from fpcore.core.errors import Diagnostic, UsageError
from fpcore.filesystem import files
from fpcore.outputs.publication import create_source_error
from fpcore.scheduling.discovery import MEDIA_SUFFIXES, SourceFile
from fpcore.store.lectures import FilePaths


def assign_output_paths(
    discovered: Mapping[str, SourceFile], directory: str, render: bool, stat: files.StatFunction
) -> Iterator[tuple[FilePaths, Diagnostic | None]]:
    """Yield each recording's paths below `directory`, and the reason if they cannot be used."""
    has_media_suffix = PurePath(directory).suffix.lower() in MEDIA_SUFFIXES
    is_local_file = not files.is_remote(directory) and files.stat(directory)
    if is_local_file or (has_media_suffix and not files.exists(directory)):
        raise UsageError(f"--out takes a directory, and {directory} is the name of a file")
    # Letter case is ignored, as it is by the file systems of most laptops.
    stem_counts = Counter(
        files.strip_suffix(file.relative_path).casefold() for file in discovered.values()
    )
    real_sources = set(map(files.resolve_symlinks, discovered))
    real_sidecars = {files.resolve_symlinks(s.url) for f in discovered.values() for s in f.sidecars}
    sources_by_path: dict[str, str] = {}
    for source, file in discovered.items():
        output, stem = f"{directory}/{file.relative_path}", files.strip_suffix(file.relative_path)
        needs_long_name = stem_counts[stem.casefold()] > 1 or stat(output + LIST_SUFFIX)
        cut_list = (output if needs_long_name else f"{directory}/{stem}") + LIST_SUFFIX
        if not render and output == source:  # the review page may render it later
            output = f"{files.strip_suffix(source)}-cleaned{PurePath(source).suffix}"
        sidecar_outputs = (files.get_parent(output) + files.get_name(s.url) for s in file.sidecars)
        first_source = sources_by_path.setdefault(file.relative_path.casefold(), source)
        error = file.error
        if first_source != source:
            cause = f"{source} and {first_source} would share {output}"
            error = Diagnostic("shared_output", cause, "give the directory that holds both")
        elif render and (
            files.resolve_symlinks(output) in real_sources
            or not real_sidecars.isdisjoint(map(files.resolve_symlinks, sidecar_outputs))
        ):
            error = create_source_error(output).diagnostic
        yield FilePaths(source, cut_list, output, file.sidecars), error
