"""Authentication for the review page: loopback clients, signed links or a proxy's sign-in."""

import hmac
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastapi.datastructures import Headers

from fpcore.config import review_access
from fpcore.core.errors import UsageError
from fpcore.core.name_matching import normalize_name
from fpcore.notifications import review_tokens
from fpcore.store.layout import Store

PROXY_SECRET_HEADER = "X-Unhem-Proxy-Secret"
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Principal:
    names: tuple[str, ...] = ()  # the lecturers whose lectures they may open
    is_operator: bool = False  # may open every lecture, and sees file paths

    def may_open(self, lecturer: str | None) -> bool:
        return self.is_operator or bool(
            lecturer and normalize_name(lecturer) in map(normalize_name, self.names)
        )


@dataclass(frozen=True)
class AuthConfig:
    url: str | None = None  # the public origin; None is loopback, without links
    secret: str = field(default="", repr=False)  # signs links
    user_header: str | None = None  # set by the proxy to the authenticated user
    proxy_secret: str = field(default="", repr=False)  # shared only with the proxy

    @classmethod
    def from_options(cls, host: str, url: str | None, user_header: str | None = None) -> AuthConfig:
        if url is None:
            if host in _LOOPBACK_HOSTS and not user_header:
                return cls()
            raise UsageError("pass --url, such as https://review.example.edu, to serve others")
        access = cls(
            review_access.parse_origin(url),
            review_access.read_secret(review_access.SECRET_VARIABLE),
        )
        if user_header is None:
            return access
        if not re.fullmatch(r"[\w-]+", user_header, re.ASCII):
            raise UsageError("--user-header takes a header's name, such as X-Remote-User")
        if (
            proxy_secret := review_access.read_secret(review_access.PROXY_SECRET_VARIABLE)
        ) == access.secret:
            raise UsageError(
                f"{review_access.PROXY_SECRET_VARIABLE} must differ "
                f"from {review_access.SECRET_VARIABLE}"
            )
        return cls(access.url, access.secret, user_header, proxy_secret)

    def is_allowed_origin(self, host: str, origin: str | None) -> bool:
        """Return whether `host` and `origin` are this server's, against CSRF and DNS rebinding."""
        if self.url:
            return host.lower() == urlsplit(self.url).netloc and origin in (None, self.url)
        name = host.rpartition(":")[0] if host[-1:].isdigit() and ":" in host else host
        return name.strip("[]").lower() in _LOOPBACK_HOSTS and origin in (None, f"http://{host}")

    def verify_token(self, token: str | None, store: Store) -> review_tokens.TokenClaims | None:
        return review_tokens.verify_token(token, self.secret, store) if token and self.url else None

    def get_principal(
        self, link: review_tokens.TokenClaims | None, proxy_user: str | None
    ) -> Principal | None:
        """Return the combined rights of `link` and `proxy_user`. Only a link makes an operator."""
        if not self.url or (link and link.lecturer == review_access.EVERYONE):
            return Principal(is_operator=True)
        names = tuple(name for name in (link.lecturer if link else None, proxy_user) if name)
        return Principal(names) if names else None

    def get_proxy_user(self, headers: Headers) -> str | None:
        """Return the user in `headers`, which is trusted only together with the proxy's secret.

        A second value is rejected: it may be the client's, forwarded by a misconfigured proxy.
        """
        if not self.user_header:
            return None
        users, proxy_secrets = (
            [value.encode("latin-1") for value in headers.getlist(name)]
            for name in (self.user_header, PROXY_SECRET_HEADER)
        )
        if len(users) != 1 or not hmac.compare_digest(
            b",".join(proxy_secrets), self.proxy_secret.encode()
        ):
            return None
        return users[0].decode(errors="replace").strip()
