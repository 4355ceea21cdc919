"""The command that serves the review page."""

import sys
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fpcore.core.errors import UsageError
from fpcore.core.name_matching import normalize_name
from fpcore.formats.text import sanitize_text
from unhem.cli import parameters as p
from unhem.cli.store import open_store

if TYPE_CHECKING:
    from fpcore.store.layout import Store


def serve_review_page(
    port: Annotated[int, Option(ge=0, le=65535)] = 8420,
    host: Annotated[
        str, Option(description="Any but 127.0.0.1 needs UNHEM_REVIEW_SECRET.")
    ] = "127.0.0.1",
    url: Annotated[
        str | None, Option("--url", description="Where others reach the page. Turns links on.")
    ] = None,
    link: Annotated[
        str | None,
        Option(metavar="NAME", description="Only print a lecturer's link; * is everyone's."),
    ] = None,
    days: Annotated[int, Option(ge=1, le=3650, description="For which a link is valid.")] = 180,
    revoke: Annotated[
        str | None,
        Option(metavar="NAME", description="Only end the links that a lecturer has now."),
    ] = None,
    user_header: Annotated[
        str | None,
        Option(
            metavar="HEADER",
            description="In which your proxy names who has signed in. Needs UNHEM_PROXY_SECRET.",
        ),
    ] = None,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Serve the page on which cuts are played, accepted and rejected."""
    if link is not None or revoke is not None:
        _manage_links(link, revoke, url, days, open_store(store, config))
        return
    from unhem.review.access import AuthConfig
    from unhem.review.server import run_server

    access = AuthConfig.from_options(host, url, user_header)
    run_server(open_store(store, config), access, host, port)


def _manage_links(
    link: str | None, revoke: str | None, url: str | None, days: int, store: Store
) -> None:
    """Print only the link to standard output, so that a script can read it."""
    from fpcore.config import review_access
    from fpcore.notifications import review_tokens

    names = {name for name in (link, revoke) if name is not None}
    if not all(map(normalize_name, names)):
        raise UsageError("--link and --revoke need a lecturer's name")
    if link and not url:
        raise UsageError("a link needs --url, the same that the server is started with")
    if revoke:
        review_tokens.revoke_links(revoke, store)
        print(f"The links made so far for {sanitize_text(revoke)} no longer work.", file=sys.stderr)
    if link and url:
        print(review_tokens.create_review_link(link, url, store, days))
    for name in names - {review_access.EVERYONE}:
        _warn_if_unknown(name, store)


def _warn_if_unknown(name: str, store: Store) -> None:
    from fpcore.store.lectures import list_lectures

    names_by_key = {
        normalize_name(each.lecturer): each.lecturer
        for each in list_lectures(store)
        if each.lecturer
    }
    if normalize_name(name) not in names_by_key:
        close_keys = get_close_matches(normalize_name(name), names_by_key, 1)
        hint = f" Did you mean {names_by_key[close_keys[0]]}?" if close_keys else ""
        print(
            sanitize_text(f"Warning: {store.url} has no lecture by {name}.{hint}"), file=sys.stderr
        )
