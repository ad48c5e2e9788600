"""The HTTP side: who is asking, whether they may, and what each failure looks like to them."""

from __future__ import annotations

import asyncio
import inspect
import logging
import math
import re
import traceback
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from longsave.errors import CorruptData, InvalidRequest, SaveError, Status
from longsave.service.chunks import BadChunks, PlayerChunks
from longsave.service.layout import key_of
from longsave.service.limits import PlayerLimits, TooFast, Visitors
from longsave.service.slots import PlayerSlots
from longsave.stores.protocol import Store
from longsave.stores.server.http import messages

Authenticate = Callable[[str], str | int | Awaitable[str | int | None] | None]

log = logging.getLogger("longsave.service")

_SILENCE_SECONDS = 30
_BEARER = re.compile(rf"(?i:bearer) +({messages.TOKEN})")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\sA-Z*]+")
_ON_SLOTS: dict[type[messages.Request], Callable[[PlayerSlots, Any], object]] = {
    messages.UploadLimit: PlayerSlots.upload_limit,
    messages.Slots: PlayerSlots.slots,
    messages.Vacated: PlayerSlots.vacated,
    messages.History: PlayerSlots.history,
    messages.Ids: PlayerSlots.ids,
    messages.Read: PlayerSlots.read,
    messages.CommitAll: PlayerSlots.commit,
    messages.Keep: PlayerSlots.keep,
    messages.Remove: PlayerSlots.remove,
    messages.Order: PlayerSlots.order,
}
_ON_CHUNKS: dict[type[messages.Request], Callable[[PlayerChunks, Any], object]] = {
    messages.ReadChunks: PlayerChunks.read,
    messages.MissingChunks: PlayerChunks.missing,
    messages.AddChunks: PlayerChunks.add,
    messages.PinChunks: PlayerChunks.pin,
    messages.UnpinChunks: PlayerChunks.unpin,
}


def create_app(
    store: Store, authenticate: Authenticate, *, limits: PlayerLimits | None = None, origins: Iterable[str] = ()
) -> Starlette:
    """An ASGI app that keeps each player's saves apart in `store`. Any number of copies can share one store.

    `authenticate(token)` gives the player's id, or None. It runs for each request: on a thread, or on the event loop
    if it is async. `origins` are the web pages that may call the service, such as "https://game.example".
    """
    if not hasattr(store, "commit_all") or not callable(authenticate):
        raise InvalidRequest("create_app takes a store, such as SqliteStore(folder), and then a function.")
    origins = [origins] if isinstance(origins, str) else list(origins)
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise InvalidRequest(f"{origin!r} is not an origin. Write it as https://host, in lower case with no path.")
    service = _Service(store, authenticate, limits or PlayerLimits())
    routes = [
        Route(f"/v1/{kind.path}", partial(service.answer, kind), methods=["POST"]) for kind in (*_ON_SLOTS, *_ON_CHUNKS)
    ]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["POST"],
        allow_headers=["Authorization"],
        expose_headers=["Retry-After"],
        max_age=7200,
    )
    return Starlette(routes=[*routes, Route("/health", service.health)], middleware=[cors] if origins else [])


class _Service:
    def __init__(self, store: Store, authenticate: Authenticate, limits: PlayerLimits) -> None:
        self._store, self._authenticate, self._limits = store, authenticate, limits
        self._visitors = Visitors(limits.requests_per_minute)

    async def health(self, _: Request) -> Response:
        try:
            await run_in_threadpool(self._store.history, "health")
        except SaveError as error:
            log.error("The health check failed: %s", error)
            return PlainTextResponse("the store failed\n", 503)
        return PlainTextResponse("ok\n")

    async def answer(self, kind: type[messages.Request], request: Request) -> Response:
        try:
            key = await self._key(request)
            if key is None:
                return _refusal(401, "bad_token", str(messages.bad_token()), headers={"WWW-Authenticate": "Bearer"})
            visitor = self._visitors.admit(key)
            visitor.under_way += 1
            try:
                body = await self._body(request)
                if not kind.writes:
                    return await run_in_threadpool(self._perform, kind, key, body)
                # One at a time, so that each is held to the quota with the others counted.
                async with visitor.writing:
                    return await run_in_threadpool(self._perform, kind, key, body)
            finally:
                visitor.under_way -= 1
        except TooFast as error:
            return _refusal(429, "too_fast", str(error), headers={"Retry-After": str(math.ceil(error.seconds))})
        except (ClientDisconnect, TimeoutError):
            return _refusal(408, "timeout", "the request did not arrive whole.", headers={"Connection": "close"})
        except _AuthenticateFailed:
            return _refusal(503, Status.STORE_FAILED.value, "the service could not check the token.")
        except SaveError as error:
            return _failure(error, "")

    async def _key(self, request: Request) -> str | None:
        if (found := _BEARER.fullmatch(request.headers.get("Authorization", ""))) is None:
            return None
        try:
            player = await run_in_threadpool(self._authenticate, found[1])
            if inspect.isawaitable(player):
                player = await player
            return None if player is None or player is False or player == "" else key_of(player)
        except Exception as error:
            # Anyone's message may quote the token, or a part of it. Ours hold none.
            what = error if isinstance(error, SaveError) and found[1] not in str(error) else type(error).__name__
            log.error("authenticate failed: %s\n%s", what, "".join(_places(error)))
        raise _AuthenticateFailed

    async def _body(self, request: Request) -> bytearray:
        body, most = bytearray(), self._limits.upload_bytes
        if int(request.headers.get("Content-Length", 0)) > most:
            raise messages.upload_too_large(most)
        async with asyncio.timeout(_SILENCE_SECONDS) as patience:
            async for piece in request.stream():
                body += piece
                if len(body) > most:
                    raise messages.upload_too_large(most)
                patience.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)
        return body

    def _perform(self, kind: type[messages.Request], key: str, body: bytearray) -> Response:
        try:
            request = msgspec.msgpack.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidRequest(f"the service cannot use this {kind.path!r} request: {error}.") from None
        player = PlayerSlots(self._store, key, self._limits)
        try:
            result = _ON_SLOTS[kind](player, request) if kind in _ON_SLOTS else _ON_CHUNKS[kind](player.chunks, request)
        except SaveError as error:
            return _failure(error, player.folder)
        return _response(200, messages.Answer(result, self._store.chunks is not None))


class _AuthenticateFailed(Exception):
    pass


def _places(error: Exception) -> list[str]:
    return [f"  {frame.filename}, line {frame.lineno}\n" for frame in traceback.extract_tb(error.__traceback__)]


def _failure(error: SaveError, folder: str) -> Response:
    """What went wrong with the store names its address or its path, so that goes only to the log."""
    is_damage = isinstance(error, CorruptData) and not isinstance(error, BadChunks)
    for kind, status in messages.ERRORS.items():
        if isinstance(error, kind) and not is_damage:
            return _refusal(status, kind.status.value, str(error).replace(folder, ""), error.code.value)
    log.error("The store failed: %s", error)
    return _refusal(503, Status.STORE_FAILED.value, "the service's store failed.")


def _refusal(
    status: int, error: str, message: str, code: str = "other", headers: dict[str, str] | None = None
) -> Response:
    return _response(status, messages.Refusal(error, message, code), headers)


def _response(status: int, content: object, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.msgpack.encode(content), status, headers, messages.MEDIA_TYPE)
