"""A wall clock that can be set wrong, for longsave's own modules."""

import sys
from contextlib import ExitStack
from datetime import datetime, timedelta
from unittest import mock

import longsave.saves.manager  # noqa: F401 (so that its modules are there to be patched)


class Clock(ExitStack):
    def __init__(self):
        super().__init__()
        self.offset, clock = timedelta(), self

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + clock.offset

        for name, module in list(sys.modules.items()):
            if name.startswith("longsave.saves") and getattr(module, "datetime", None) is datetime:
                self.enter_context(mock.patch.object(module, "datetime", Shifted))

    def set(self, days):
        self.offset = timedelta(days=days)
