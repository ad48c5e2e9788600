"""A web service that keeps each player's saves in any store. Games reach it with `longsave.stores.http.HttpStore`."""

from longsave._extras import needs_extra
from longsave.service.limits import PlayerLimits
from longsave.service.tokens import Tokens

with needs_extra("service", "longsave.service"):
    from longsave.service.app import create_app

__all__ = ["PlayerLimits", "Tokens", "create_app"]
