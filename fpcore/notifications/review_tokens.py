"""Signed links to the review page. Each names a lecturer, and can expire or be revoked."""

import base64
import hmac
import time
import uuid
from dataclasses import dataclass

from fpcore.config.review_access import SECRET_VARIABLE, parse_origin, read_secret
from fpcore.core.name_matching import normalize_name
from fpcore.filesystem import files
from fpcore.store.layout import Store


@dataclass(frozen=True)
class TokenClaims:
    lecturer: str
    expires_at: int  # Unix time


def create_review_link(lecturer: str, url: str, store: Store, days: int = 180) -> str:
    """Return a link to the lectures of `lecturer` on the review server `url`, valid for `days`."""
    origin = parse_origin(url)
    secret = read_secret(SECRET_VARIABLE)
    name = base64.urlsafe_b64encode(lecturer.encode(errors="surrogatepass")).decode().rstrip("=")
    parts = name, str(int(time.time()) + days * 86_400), _load_revocation_id(lecturer, store)
    claim = ".".join(parts).rstrip(".")
    return f"{origin}/?token={claim}.{_sign_claim(claim, secret)}"


def verify_token(token: str, secret: str, store: Store) -> TokenClaims | None:
    """Return the link that `token` encodes, or None if it is forged, expired or revoked."""
    claim, _, signature = token.rpartition(".")
    if not token.isascii() or not hmac.compare_digest(signature, _sign_claim(claim, secret)):
        return None
    name, expires_at, *revocation_id = claim.split(".")
    lecturer = base64.urlsafe_b64decode(f"{name}==").decode(errors="surrogatepass")
    is_valid = int(expires_at) > time.time() and "".join(revocation_id) == _load_revocation_id(
        lecturer, store
    )
    return TokenClaims(lecturer, int(expires_at)) if is_valid else None


def revoke_links(lecturer: str, store: Store) -> None:
    """Invalidate every existing link for `lecturer`. Links created later are valid."""
    files.write_bytes(store.get_revocation_url(normalize_name(lecturer)), uuid.uuid4().hex.encode())


def _sign_claim(claim: str, secret: str) -> str:
    return hmac.new(secret.encode(), claim.encode(), "sha256").hexdigest()


def _load_revocation_id(lecturer: str, store: Store) -> str:
    """Return the id in the links of `lecturer`, which each revocation replaces; initially empty."""
    try:
        return files.read_bytes(store.get_revocation_url(normalize_name(lecturer))).decode().strip()
    except FileNotFoundError:
        return ""
