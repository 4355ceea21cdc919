"""Middleware that authenticates every request and adds security headers to every response."""

import re
import time
from collections.abc import Awaitable, Callable

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, RedirectResponse, Response

from fpcore.filesystem import files
from fpcore.store.layout import Store
from unhem.review.access import AuthConfig

Handler = Callable[[Request], Awaitable[Response]]
HEALTH_PATH = "/healthz"
_COOKIE_NAME = "unhem"
_PAGE_PATH = re.compile(r"/(lectures/\w+)?", re.ASCII)
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


async def authenticate_request(
    access: AuthConfig, store: Store, request: Request, call_next: Handler
) -> Response:
    """Set `request.state.visitor` and call `call_next`, or reject `request`."""
    try:
        # A health check has no token, and may use any host name. Static files aren't secret.
        path = request.scope["path"]
        if path == HEALTH_PATH or path.startswith("/static/"):
            response = await call_next(request)
        else:
            response = await _authorize_request(access, store, request, call_next)
    except Exception as error:
        if not files.is_storage_error(error):
            raise
        response = PlainTextResponse("The server can't reach its storage. Try again later.", 503)
    response.headers.update(_SECURITY_HEADERS)
    return response


async def _authorize_request(
    access: AuthConfig, store: Store, request: Request, call_next: Handler
) -> Response:
    if not access.is_allowed_origin(request.headers.get("host", ""), request.headers.get("origin")):
        return PlainTextResponse("This page isn't served under that address.", 403)
    is_page = _PAGE_PATH.fullmatch(path := request.scope["path"])
    query_token = request.query_params.get("token") if is_page else None
    link = None
    for token in filter(None, (query_token, request.cookies.get(_COOKIE_NAME))):
        if link := await run_in_threadpool(access.verify_token, token, store):
            break
    request.state.visitor = access.get_principal(link, access.get_proxy_user(request.headers))
    if request.state.visitor is None:
        response: Response = PlainTextResponse(_format_unauthorized_message(access), 401)
    else:  # the redirect moves the token from the address bar into a cookie
        response = RedirectResponse(path, 303) if query_token else await call_next(request)
    if is_page and link:  # at each visit, since browsers cap a cookie's life at 400 days
        max_age = link.expires_at - int(time.time())
        secure = str(access.url).startswith("https")
        response.set_cookie(
            _COOKIE_NAME, token, max_age, httponly=True, samesite="lax", secure=secure
        )
    elif is_page and access.url and _COOKIE_NAME in request.cookies:
        response.delete_cookie(_COOKIE_NAME)
    return response


def _format_unauthorized_message(access: AuthConfig) -> str:
    sign_in_hint = f" Or sign in at {access.url}/." if access.user_header else ""
    return (
        "This page opens with the link that you were sent. If that has expired or was revoked, "
        f"ask for a new one.{sign_in_hint} The decisions that you saved are kept."
    )
