"""A game server that trades at random until it is killed, and notes in a shared file what it was told."""

import os
import random
import sys
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from longsave import Conflict, SaveManager, StoreFailed
from support.servers import Address

SLOTS = [f"players/{number:02}" for number in range(100)]


@dataclass
class Trader:
    """`trades` shows a trade that was applied twice, which the totals would not."""

    gold: int
    items: list[int]
    trades: list[str] = field(default_factory=list)


def market(store):
    saves = SaveManager(store)
    saves.track("trader", Trader)
    return saves


def trade(id, price, *snapshots):
    buyer, seller = (snapshot["trader"] for snapshot in snapshots)
    price = min(price, buyer.gold)
    buyer.gold -= price
    seller.gold += price
    if seller.items:
        buyer.items.append(seller.items.pop(0))
    buyer.trades.append(id)
    seller.trades.append(id)


def main(seed, journal):
    saves = market(Address.loads(os.environ["PLAYERS_ADDRESS"]).open(timeout=1))
    dice = random.Random(seed)
    with open(journal, "ab", buffering=0) as notes:
        for number in count():
            id = f"{seed}.{number}"
            try:
                saves.update(dice.sample(SLOTS, 2), partial(trade, id, dice.randrange(1, 50)))
                outcome = "applied"
            except (StoreFailed, Conflict) as error:
                outcome = "unknown" if "not known whether" in str(error) else "refused"
            notes.write(f"{outcome} {id}\n".encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
