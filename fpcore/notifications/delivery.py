"""Notification delivery through Apprise. Its URLs contain passwords, so no error quotes one."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins import url_to_dict
from pydantic import SecretStr

from fpcore.config.settings import Settings
from fpcore.core.errors import UsageError
from fpcore.core.hashing import hash_values
from fpcore.formats.text import sanitize_text

_ASSET = AppriseAsset(app_id="unhem", app_desc="unhem", app_url="", image_url_mask="")
# The fields of a mail URL that determine who receives or can decrypt the mail.
_RECIPIENT_FIELDS = ("targets", "cc", "bcc", "headers", "pgp_mode", "pgp_key", "use_wkd")
_MIN_SECRET_LENGTH = 4

logging.getLogger("apprise").addHandler(logging.NullHandler())
logging.getLogger("apprise").propagate = False


@dataclass(frozen=True)
class Recipient:
    name: str  # identifies the setting in error messages
    url: str = field(repr=False)
    mailbox: str | None = field(default=None, repr=False)  # overrides the URL's recipients

    @property
    def key(self) -> str:
        """Return a hash that is independent of the URL's password, and so can't reveal it."""
        return hash_values(self.mailbox or self.create_service().url(privacy=True))

    def create_service(self) -> Any:
        parts = url_to_dict(self.url)  # type: ignore[no-untyped-call]
        if parts and self.mailbox:
            parts = {name: part for name, part in parts.items() if name not in _RECIPIENT_FIELDS}
            parts["targets"] = [self.mailbox]
        if (service := parts and Apprise.instantiate(parts, asset=_ASSET)) is None:
            raise UsageError(f"{self.name} is not a URL that Apprise can use")
        return service

    def send(self, title: str, lines: Sequence[str], is_failure: bool = False) -> None:
        """Send a notification, or raise ConnectionError with the cause."""
        result = Apprise(self.create_service(), asset=_ASSET).notify(
            "\n".join(map(sanitize_text, lines)),
            sanitize_text(title),
            NotifyType.FAILURE if is_failure else NotifyType.INFO,
            body_format=NotifyFormat.TEXT,
        )
        if not result:
            cause = next((entry.message for entry in result.logs()), "it was refused")
            raise ConnectionError(self._mask_secrets(sanitize_text(cause)).rstrip("."))

    def _mask_secrets(self, text: str) -> str:
        values = re.sub(r"^\w+://|[?&][^=&]*=", "/", self.url)
        parts = {each for part in re.split(r"[/:@]", values) for each in (part, unquote(part))}
        for part in sorted(parts, key=len, reverse=True):
            if len(part) >= _MIN_SECRET_LENGTH:
                text = text.replace(part, "…")
        return text


def list_operator_recipients(urls: Sequence[SecretStr]) -> list[Recipient]:
    return [Recipient(f"URL {n} of notify", u.get_secret_value()) for n, u in enumerate(urls, 1)]


def get_lecturer_recipients(settings: Settings) -> dict[str, Recipient]:
    recipients = {}
    for name, lecturer in settings.lecturers.items():
        address = lecturer.address.get_secret_value()
        setting_name = f"the address of {name}"
        if lecturer.is_mailed:
            recipients[name] = Recipient(setting_name, settings.mail_server or "", address)
        else:
            recipients[name] = Recipient(setting_name, address)
    return recipients
