"""The settings of an installation: one TOML file, which UNHEM_* variables override."""

import datetime
import os
import re
import tomllib
from dataclasses import Field as DataclassField
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import available_timezones

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    create_model,
    field_validator,
)

from fpcore.config.path_pattern import PathPattern
from fpcore.config.review_access import (
    EVERYONE,
    PROXY_SECRET_VARIABLE,
    SECRET_VARIABLE,
    parse_origin,
)
from fpcore.config.store_location import CONFIG_VARIABLE
from fpcore.core.errors import UsageError
from fpcore.core.name_matching import normalize_name
from fpcore.core.options import SETTINGS_OPTIONS, ProcessingOptions, get_default_worker_count
from fpcore.filesystem import files

_OTHER_VARIABLES = {
    CONFIG_VARIABLE,
    "UNHEM_CORPUS",
    "UNHEM_TRAINING",
    SECRET_VARIABLE,
    PROXY_SECRET_VARIABLE,
}
_MAIL_ADDRESS = re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+")
_MAIL_SCHEMES = ("mailto://", "mailtos://")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def _get_constraints(option: DataclassField[Any]) -> dict[str, Any]:
    return {
        name: option.metadata[name] for name in ("ge", "allow_inf_nan") if name in option.metadata
    }


# An option that a section leaves out is inherited from the level above.
_OPTION_FIELDS: dict[str, Any] = {
    option.name: (
        Annotated[option.type, Field(**_get_constraints(option))] | None,
        None,
    )
    for option in fields(ProcessingOptions)
    if option.name in SETTINGS_OPTIONS
}
if TYPE_CHECKING:
    OptionOverrides = _Section
else:
    OptionOverrides = create_model(
        "OptionOverrides", __base__=_Section, __module__=__name__, **_OPTION_FIELDS
    )


class ScheduleSettings(_Section):
    cron: str = "0 2 * * 0"
    training_cron: str = "0 22 * * 6"
    timezone: str = "UTC"
    since: datetime.date | None = None  # the weekly run leaves older lectures to a backfill
    settle_seconds: float = Field(default=300, ge=0)  # a newer file may still be uploading

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError("it should be a name like Europe/Athens")
        return name


class ClusterSettings(_Section):
    scheduler: str | None = None
    workers: int = Field(default_factory=get_default_worker_count, ge=1)
    in_flight: int | None = Field(default=None, ge=1)  # concurrent lectures in one batch


class ServerSettings(_Section):
    host: str = "127.0.0.1"
    port: int = Field(default=4200, ge=1, le=65535)


class LecturerSettings(_Section):
    address: SecretStr  # a mail address, or an Apprise URL that only the lecturer reads

    @property
    def is_mailed(self) -> bool:
        return "://" not in self.address.get_secret_value()

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: SecretStr) -> SecretStr:
        text = address.get_secret_value()
        if "://" not in text and not _MAIL_ADDRESS.fullmatch(text):
            raise ValueError("it should be one mail address, or an Apprise URL")
        return address


class Settings(_Section):
    """Prefect stores flow parameters, so every value that may hold a password is a `SecretStr`."""

    sources: list[str] = []
    labelled: list[str] = []  # further directories that a deployment may train on
    output: str | None = None
    store: str | None = None
    pattern: str = ""
    exclude: list[str] = []
    defaults: OptionOverrides = OptionOverrides()
    courses: dict[str, OptionOverrides] = {}
    notify: list[SecretStr] = []  # the operator's Apprise URLs
    mail: SecretStr | None = None  # the Apprise URL of the server for lecturers' mail
    review_url: str | None = None
    lecturers: dict[str, LecturerSettings] = {}
    schedule: ScheduleSettings = ScheduleSettings()
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    server: ServerSettings = ServerSettings()

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, text: str) -> str:
        return PathPattern(text).text

    @field_validator("review_url")
    @classmethod
    def _parse_review_url(cls, url: str) -> str:
        try:
            return parse_origin(url)
        except UsageError as error:
            raise ValueError(error) from None

    @field_validator("courses", "lecturers")
    @classmethod
    def _check_unique_names(cls, entries: dict[str, Any]) -> dict[str, Any]:
        names_by_key: dict[str, str] = {}
        for name in entries:
            if (other := names_by_key.setdefault(normalize_name(name), name)) != name:
                raise ValueError(f"{other} and {name} are the same name; keep one")
        return entries

    @property
    def mail_server(self) -> str | None:
        urls = (url.get_secret_value() for url in ([self.mail] if self.mail else self.notify))
        return next((url for url in urls if url.lower().startswith(_MAIL_SCHEMES)), None)

    def get_options(self, course: str | None) -> ProcessingOptions:
        # Only settings that have `sources` can release a hold.
        values: dict[str, Any] = {"hold": False if self.sources else None}
        values |= self.defaults.model_dump(exclude_none=True)
        for name, overrides in self.courses.items():
            if normalize_name(name) == normalize_name(course or ""):
                values |= overrides.model_dump(exclude_none=True)
        return replace(ProcessingOptions(), **values)


def load_settings(path: files.Location | None = None) -> Settings:
    """Load `path`, else the file that UNHEM_CONFIG names. Its paths are relative to that file."""
    path = path or os.environ.get(CONFIG_VARIABLE)
    if not path:
        return Settings()
    file = Path(path).expanduser().absolute()
    try:
        valid_names = {f"UNHEM_{name.upper()}" for name in Settings.model_fields} | _OTHER_VARIABLES
        for name in os.environ:
            if name.startswith("UNHEM_") and name.split("__")[0] not in valid_names:
                raise UsageError(f"{name} is not a setting; check its spelling")
        settings = Settings.model_validate(_read_values(file))
    except OSError as error:
        raise UsageError(f"{file} can't be opened: {error.strerror}") from None
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"]))
        cause = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            cause = "there is no such setting"
        raise UsageError(f"{file.name}: {key}: {cause}") from None
    except ValueError as error:
        raise UsageError(f"{file.name}: {error}") from None
    if problem := _find_missing_setting(settings):
        raise UsageError(f"{file.name} {problem}")

    def resolve_path(url: str) -> str:
        return files.normalize_url(url if re.match(r"\w+://|~", url) else file.parent / url)

    resolved: dict[str, Any] = {}
    for name in ("output", "store"):
        if url := getattr(settings, name):
            resolved[name] = resolve_path(url)
    for name in ("sources", "labelled"):
        resolved[name] = [resolve_path(url) for url in getattr(settings, name)]
    return settings.model_copy(update=resolved)


def load_operator_urls() -> list[SecretStr]:
    """Load only `notify`, so that the operator can be notified of an error in another setting."""
    path = os.environ.get(CONFIG_VARIABLE)
    values = _read_values(Path(path)) if path else {}
    return Settings(notify=values.get("notify", [])).notify


def _read_values(file: Path) -> dict[str, Any]:
    from pydantic_settings import BaseSettings, EnvSettingsSource  # slow to import

    variables: Any = type("Variables", (Settings, BaseSettings), {})
    overrides = EnvSettingsSource(variables, env_prefix="UNHEM_", env_nested_delimiter="__")
    return _merge_overrides(tomllib.loads(file.read_text("utf-8-sig")), overrides())


def _find_missing_setting(settings: Settings) -> str | None:
    """Return a message if one setting requires another that is missing."""
    lecturers = settings.lecturers
    if settings.courses and "{course}" not in settings.pattern:
        return "has courses, so its pattern needs a {course}"
    if lecturers and "{lecturer}" not in settings.pattern:
        return "has lecturers, so its pattern needs a {lecturer}"
    if lecturers and not settings.review_url:
        return "has lecturers, so it needs the review_url that their links lead to"
    if EVERYONE in map(normalize_name, lecturers):
        return f"can't have a lecturer named {EVERYONE}, whose link would open every lecture"
    if any(each.is_mailed for each in lecturers.values()) and not settings.mail_server:
        return "has lecturers' mail addresses, so `mail` or `notify` needs a mailtos:// URL"
    return None


def _merge_overrides(content: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(content)
    for key, value in overrides.items():
        # A variable's name loses its letter case.
        key = next((name for name in content if normalize_name(name) == normalize_name(key)), key)
        is_nested = isinstance(value, dict) and isinstance(content.get(key), dict)
        merged[key] = _merge_overrides(content[key], value) if is_nested else value
    return merged
