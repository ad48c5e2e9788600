"""A game in which gold moves between chests and the player. A turn follows from its number, so it can be replayed."""

import itertools
import random

from longsave import SqliteStore
from support.worlds import Game

CHESTS = [(x, 0) for x in range(24)]
GOLD_IN_EACH = 100


def _turn(number):
    """The chest that is emptied into the purse, the one that gets a part of the purse, that part, and one to unload."""
    dice = random.Random(number)
    return dice.choice(CHESTS), dice.choice(CHESTS), dice.random(), dice.choice(CHESTS)


def new_game(store):
    game = Game(store)
    game.player.value = {"turn": 0, "gold": 0}
    for key in CHESTS:
        game.world[key].gold = GOLD_IN_EACH
    game.saves.save("manual")
    game.saves.reset()
    game.saves.close()


def play_for_ever(root, pipe):
    """Sends the turn of each save that is done."""
    game = Game(SqliteStore(root))
    game.saves.resume()
    world, player, autosave = game.world, game.player.value, game.saves.autosave("auto", every=0)
    under_way = None
    for number in itertools.count(player["turn"] + 1):
        source, target, part, far = _turn(number)
        player["gold"] += world.pop(source).gold if source in world else 0
        world.unload(far)
        given = int(player["gold"] * part)
        world[target].gold += given
        world.unload(target if number % 2 else far)
        player["gold"] -= given
        player["turn"] = number
        if under_way is not None and under_way[0].done():
            under_way[0].result()
            pipe.send(under_way[1])
            under_way = None
        if number % 50 == 0:
            game.saves.save("manual")
            pipe.send(number)
        elif under_way is None and (future := autosave.tick()) is not None:
            under_way = future, number


def replayed(turns):
    """The player's gold and each chest's, after that many turns."""
    purse, chests = 0, dict.fromkeys(CHESTS, GOLD_IN_EACH)
    for source, target, part, _ in map(_turn, range(1, turns + 1)):
        purse += chests.pop(source, 0)
        chests[target] = chests.get(target, 0) + (given := int(purse * part))
        purse -= given
    return purse, chests
