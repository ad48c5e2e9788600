"""Saves that finish on another thread, one after another."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class _Watched(Future[T]):
    """Knows whether anybody has looked at how it ended."""

    is_seen = False

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.is_seen = True
        return error


class BackgroundWriter:
    """The thread lives only while there is work. It is no daemon, so the interpreter waits for it at exit."""

    def __init__(self) -> None:
        self._jobs: deque[tuple[_Watched[Any], Callable[[], Any]]] = deque()
        self._failed: deque[_Watched[Any]] = deque()
        self._idle = threading.Condition()
        self._thread: threading.Thread | None = None

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: _Watched[T] = _Watched()
        future.set_running_or_notify_cancel()  # What has been captured is promised, so it cannot be cancelled.
        with self._idle:
            if self._thread is not None or self._start():
                self._jobs.append((future, job))
                return future
        self._run(future, job)
        return future

    def _start(self) -> bool:
        if not threading.main_thread().is_alive():  # In an exit handler, nobody would wait for a new thread.
            return False
        thread = threading.Thread(target=self._work, name="longsave writer", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # There are no threads to be had, as in a browser.
            return False
        self._thread = thread
        return True

    def wait(self) -> None:
        if self._thread not in (None, threading.current_thread()):  # A future's callback runs on the writer.
            with self._idle:
                self._idle.wait_for(lambda: self._thread is None)

    def raise_unseen(self) -> None:
        while self._failed:
            with self._idle:
                if not (self._failed and self._failed[0].done()):
                    return
                future = self._failed.popleft()
            if not future.is_seen:
                future.result()

    def _work(self) -> None:
        while True:
            with self._idle:
                if not self._jobs:
                    self._thread = None
                    self._idle.notify_all()
                    return
                future, job = self._jobs.popleft()
            with suppress(BaseException):  # From a callback. If the writer died, all calls would wait for ever.
                self._run(future, job)

    def _run(self, future: _Watched[Any], job: Callable[[], Any]) -> None:
        try:
            result = job()
        except BaseException as error:
            # The game may exit without asking, and the failure must not go unrecorded.
            logging.getLogger("longsave").error("a save in the background failed: %s", error)
            with self._idle:
                self._failed = deque([*(each for each in self._failed if not each.is_seen), future])
            future.set_exception(error)
        else:
            future.set_result(result)
