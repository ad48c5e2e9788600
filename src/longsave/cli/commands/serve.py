"""`longsave serve`."""

from __future__ import annotations

import logging
import re
import socket

import click

from longsave._extras import needs_extra
from longsave.cli.storage.places import is_url
from longsave.stores.protocol import Store
from longsave.stores.sqlite import SqliteStore
from longsave.stores.urls import open_store

_HOST = "127.0.0.1"
_POSITIVE = click.IntRange(1)


@click.command(short_help="Run the service that players' games sync with.")
@click.argument("store")
@click.option("--issue", metavar="PLAYER", help="Print a new token for this player, and exit.")
@click.option("--revoke", metavar="PLAYER", help="End all of this player's tokens, and exit. The saves stay.")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 takes any free one.")
@click.option("--origin", "origins", metavar="URL", multiple=True, help="A site whose pages may call it. Repeatable.")
@click.option("--upload-bytes", type=_POSITIVE, metavar="N", help="The largest request.")
@click.option("--total-bytes", type=_POSITIVE, metavar="N", help="All that one player may store.")
@click.option("--slots", type=_POSITIVE, metavar="N", help="The most slots for one player.")
@click.option("--requests-per-minute", type=_POSITIVE, metavar="N", help="For one player.")
def serve(store: str, issue: str | None, revoke: str | None, port: int, origins: list[str], **limits: int) -> None:
    """Keep players' saves in STORE, which is a folder for a SQLite database, or a postgresql:// or s3:// URL.

    It listens on loopback only. To let players in, put a proxy that speaks HTTPS in front of it.
    """
    from longsave.service import PlayerLimits, Tokens, create_app

    opened = _opened(store)
    tokens = Tokens(opened)
    if revoke is not None:
        if not (count := tokens.revoke(revoke)):
            raise click.ClickException(f"the player {revoke!r} has no tokens in this store.")
        click.echo(f"Revoked {count} token{'s' * (count > 1)}.", err=issue is not None)
    if issue is not None:
        click.echo(tokens.issue(issue))
    if issue is not None or revoke is not None:
        return

    with needs_extra("service", "longsave serve"):
        import uvicorn

    given = PlayerLimits(**{name: limit for name, limit in limits.items() if limit is not None})
    app = create_app(opened, tokens.authenticate, limits=given, origins=origins)
    opened.history("health")  # A wrong password should stop the command, and not each request.
    try:
        listener = socket.create_server((_HOST, port), backlog=2048)
    except OSError as error:
        raise click.ClickException(f"port {port} cannot be used ({error.strerror}). Choose another --port.") from None
    with listener:
        # asyncio sets this only on a socket that it has made. Without it, each answer waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        click.echo(f"Serving on http://{_HOST}:{listener.getsockname()[1]}")
        # No access log, since a careless client may put its token in a URL.
        config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, ws="none")
        uvicorn.Server(config).run([listener])


def _opened(location: str) -> Store:
    if not is_url(location):
        store = SqliteStore(location)
        click.get_current_context().call_on_close(store.close)
        return store
    if re.match("(?i)https?:", location) or (server := open_store(location)) is None:
        raise click.UsageError("STORE must be a folder, or a postgresql:// or s3:// URL.")
    click.get_current_context().call_on_close(server.close)
    return server
