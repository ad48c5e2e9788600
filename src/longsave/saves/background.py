"""Saves that finish on another thread, one after another.

Waiting is done on plain locks. A Ctrl-C can leave a `Condition` held for ever, as part of it is written in Python.
"""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from longsave.errors import StoreFailed

T = TypeVar("T")


class _Job(Future[T]):
    """Knows whether anybody has looked at how it ended."""

    def __init__(self, work: Callable[[], T], what: str) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()  # Once the state is captured, the save cannot be cancelled.
        self._work: Callable[[], T] | None = work
        self._what, self.is_seen = what, False
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if timeout is None and self._work is not None:
            self.wait()
        error = super().exception(timeout)
        self.is_seen = True
        return error

    def wait(self) -> None:
        """Until its callbacks have run too."""
        with self.unfinished:
            pass

    def run(self, on_failure: Callable[[_Job[Any]], None]) -> None:
        assert self._work is not None
        try:
            result = self._work()
        except BaseException as error:
            # The game may exit without asking, and the failure must not go unrecorded.
            logging.getLogger("longsave").error("a %s in the background failed: %s", self._what, error)
            self._work = None
            on_failure(self)
            self.set_exception(error)
        else:
            self._work = None
            self.set_result(result)
        finally:
            self.unfinished.release()

    def abandon(self) -> None:
        """In a forked child, where its thread does not exist and its locks may be held."""
        Future.__init__(self)
        self._work, self.unfinished = None, threading.Lock()
        self.set_exception(StoreFailed(f"this {self._what} began before a fork. The parent process finishes it."))


class BackgroundWriter:
    """The thread lives only while there is work. It is no daemon, so the interpreter waits for it at exit."""

    def __init__(self, what: str = "save") -> None:
        self._what = what
        self._reset()

    def _reset(self) -> None:
        self._jobs: deque[_Job[Any]] = deque()  # The first is the one that is running.
        self._failed: list[_Job[Any]] = []
        self._mutex = threading.Lock()
        self._thread: threading.Thread | None = None

    def submit(self, work: Callable[[], T]) -> Future[T]:
        job = _Job(work, self._what)
        _writers.add(self)
        with self._mutex:
            if self._thread is not None or self._start():
                self._jobs.append(job)
                return job
        job.run(self._note_failure)
        return job

    def wait(self) -> None:
        while self._thread not in (None, threading.current_thread()):  # A future's callback runs on the writer.
            with self._mutex:
                if not self._jobs:
                    return
                last = self._jobs[-1]
            last.wait()
            if self._jobs and self._jobs[-1] is last:
                return

    def raise_unseen(self) -> None:
        while self._failed:
            with self._mutex:
                if not (self._failed and self._failed[0].done()):
                    return
                job = self._failed.pop(0)
            if not job.is_seen:
                job.result()

    def _start(self) -> bool:
        # In an exit handler, nobody would wait for a new thread. The main thread's `is_alive` would tell that too,
        # but a Ctrl-C inside it marks that thread as ended for good.
        if getattr(threading, "_SHUTTING_DOWN", False):
            return False
        thread = threading.Thread(target=self._work, name="longsave writer", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # There are no threads to be had, as in a browser.
            return False
        self._thread = thread
        return True

    def _work(self) -> None:
        while True:
            with self._mutex:
                if self._thread is not threading.current_thread():  # Its start was interrupted.
                    return
                if not self._jobs:
                    self._thread = None
                    return
                job = self._jobs[0]
            with suppress(BaseException):  # From a callback. If the writer died, all calls would wait for ever.
                job.run(self._note_failure)
            with self._mutex:
                self._jobs.popleft()

    def _note_failure(self, job: _Job[Any]) -> None:
        with self._mutex:
            self._failed = [*(each for each in self._failed if not each.is_seen), job]

    def forget_parents_work(self) -> None:
        for job in self._jobs:
            job.abandon()
        self._reset()


def _after_fork() -> None:
    for writer in _writers:
        writer.forget_parents_work()


_writers: weakref.WeakSet[BackgroundWriter] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
