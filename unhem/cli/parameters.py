"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from fpcore.core.options import ProcessingOptions, Strength, validate_options
from fpcore.filesystem import platform_paths

type Command = Callable[..., None]


def add_options(names: Collection[str]) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's parameter `overrides` by the options `names`.

    The command receives the validated values of those that the user gave.
    """
    options = [option for option in fields(ProcessingOptions) if option.name in names]

    def decorate_command(command: Command) -> Command:
        @wraps(command)
        def call_command(**arguments: Any) -> None:
            overrides = {}
            for option in options:
                value = arguments.pop(option.name)
                if isinstance(option.default, bool):  # its flag inverts the default
                    value = (not option.default) if value else None
                if value is not None:
                    overrides[option.name] = value
            command(overrides=validate_options(overrides, names), **arguments)

        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name == "overrides":
                parameters += map(_create_parameter, options)
            else:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {each.name: each.annotation for each in parameters}
        return call_command

    return decorate_command


def _create_parameter(option: Field[Any]) -> inspect.Parameter:
    settings: dict[str, Any] = {
        key: option.metadata.get(key) for key in ("description", "metavar", "ge")
    }
    flag = option.metadata.get("flag", "--" + option.name.replace("_", "-"))
    is_flag = isinstance(option.default, bool)
    value_type: Any = option.type
    annotation = Annotated[bool if is_flag else value_type | None, Option(flag, **settings)]  # type: ignore[valid-type]
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_flag else None,
        annotation=annotation,
    )


def expand_paths(paths: list[str] | None) -> list[str] | None:
    return paths and [each for path in paths for each in platform_paths.expand_wildcards(path)]


Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE",
        callback=expand_paths,
        description="Recordings, directories or s3:// prefixes.",
    ),
]
OutDirectory = Annotated[
    str, Option("--out", "-o", metavar="DIR", description="Where the results go.")
]
ModelName = Annotated[
    str, Option("--model", metavar="NAME", description="default, gmm, prosody, or one you trained.")
]
StrengthChoice = Annotated[Strength, Option("--strength", description="How sure a cut must be.")]
Overwrite = Annotated[
    bool,
    Option("--overwrite", description="Replace a file that unhem didn't write. Never a source."),
]
StoreUrl = Annotated[
    str | None,
    Option(
        "--store",
        metavar="URL",
        description="Else the settings', UNHEM_STORE or your data directory.",
    ),
]
Workers = Annotated[
    int | None, Option("--workers", ge=1, description="Chunks at a time; else one a core, up to 4.")
]
Track = Annotated[
    int | None,
    Option("--track", ge=1, description="The audio track with the speech, counted from 1."),
]
Channel = Annotated[
    int | None, Option("--channel", ge=1, description="Its channel, counted from 1.")
]
Exclude = Annotated[
    list[str] | None,
    Option("--exclude", metavar="PATTERN", description="Leave out files such as '*_gallery_*'."),
]
Lecturer = Annotated[
    str | None, Option("--lecturer", metavar="NAME", description="Whose lectures these are.")
]
Config = Annotated[
    str | None,
    Option("--config", metavar="FILE", description="A campus's settings; else UNHEM_CONFIG."),
]
Recording = Annotated[str, Argument(metavar="FILE", description="The recording.")]
Cuts = Annotated[str, Option("--cuts", metavar="LIST", description="A cut list, yours or unhem's.")]
OutFile = Annotated[str, Option("--out", "-o", metavar="FILE", description="The file to write.")]
Offset = Annotated[
    float | None,
    Option(
        "--offset",
        metavar="SECONDS",
        description="The list is for another file of this lecture; FILE began this much later.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        description="A Dask scheduler to use, not a local cluster.",
    ),
]
