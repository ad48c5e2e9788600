"""Saves that finish on another thread, one after another."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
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
        if not threading.main_thread().is_alive() and self._thread is None:
            self._run(future, job)  # In an exit handler, nobody would wait for a new thread.
            return future
        with self._idle:
            if self._thread is None:
                thread = threading.Thread(target=self._work, name="longsave writer", daemon=False)
                thread.start()
                self._thread = thread
            self._jobs.append((future, job))
        return future

    def wait(self) -> None:
        if self._thread not in (None, threading.current_thread()):  # A future's callback runs on the writer.
            with self._idle:
                self._idle.wait_for(lambda: self._thread is None)

    def raise_unseen(self) -> None:
        while self._failed and self._failed[0].done():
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
            self._run(future, job)

    def _run(self, future: _Watched[Any], job: Callable[[], Any]) -> None:
        try:
            result = job()
        except BaseException as error:
            # The game may exit without asking, and the failure must not go unrecorded.
            logging.getLogger("longsave").error("a save in the background failed: %s", error)
            while self._failed and self._failed[0].is_seen:
                self._failed.popleft()
            self._failed.append(future)
            future.set_exception(error)
        else:
            future.set_result(result)
