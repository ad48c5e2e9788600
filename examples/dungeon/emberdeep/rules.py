"""One turn: the hero acts, and then every monster does."""

from collections import deque

from emberdeep import world as w
from emberdeep.sight import visible

DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1)]
TO_HIT = w.Dice(1, 20)
HEALING = w.Dice(4, 6)
SCENT = 12  # How many steps away a monster loses the trail.


def xp_needed(hero: w.Hero) -> int:
    return 14 * hero.level


def step(world: w.World, journal: w.Journal, dx: int, dy: int) -> None:
    """Walk, or attack what is in the way. A step of nothing waits."""
    hero = world.hero
    spot = (hero.at[0] + dx, hero.at[1] + dy)
    if isinstance(monster := world.actor_at(spot), w.Monster):
        _strike(world, journal, monster)
    elif world.is_free(spot):
        hero.at = spot
        _pick_up(world, journal)
    elif spot != hero.at:
        return
    _end_turn(world, journal)


def drink(world: w.World, journal: w.Journal) -> None:
    hero = world.hero
    potion = next((item for item in hero.pack if isinstance(item, w.Potion)), None)
    if potion is None or hero.hp == hero.max_hp:
        journal.lines.append("You are not hurt." if potion else "You have no potion.")
        return
    hero.pack.remove(potion)
    healed = min(HEALING.roll(world.rng) + hero.level, hero.max_hp - hero.hp)
    hero.hp += healed
    journal.lines.append(f"The potion heals you for {healed}.")
    _end_turn(world, journal)


def steps_from(world: w.World, start: w.Spot, limit: int) -> dict[w.Spot, int]:
    braziers = {each.at for each in world.entities if isinstance(each, w.Brazier)}
    steps, queue = {start: 0}, deque([start])
    while queue:
        here = queue.popleft()
        for spot in neighbours(here):
            if spot not in steps and steps[here] < limit and world.tiles[spot] != w.WALL and spot not in braziers:
                steps[spot] = steps[here] + 1
                queue.append(spot)
    return steps


def neighbours(spot: w.Spot) -> list[w.Spot]:
    return [(spot[0] + dx, spot[1] + dy) for dx, dy in DIRECTIONS]


def _name(monster: w.Monster) -> str:
    return type(monster).__name__.lower()


def _attack(world: w.World, victim: w.Actor, dice: w.Dice, armour: int) -> int:
    damage = dice.roll(world.rng) if TO_HIT.roll(world.rng) >= armour else 0
    victim.hp = max(0, victim.hp - damage)
    world.hits.append((victim, damage))
    return damage


def _strike(world: w.World, journal: w.Journal, monster: w.Monster) -> None:
    hero, name = world.hero, _name(monster)
    damage = _attack(world, monster, hero.weapon.damage, armour=3)
    if monster.hp:
        journal.lines.append(f"You hit the {name} for {damage}." if damage else f"You miss the {name}.")
        return
    journal.lines.append(f"You slay the {name}.")
    journal.kills[name] += 1
    world.entities.remove(monster)
    if isinstance(monster, w.Skeleton) and monster.master:
        monster.master.minions.remove(monster)
    if isinstance(monster, w.Necromancer) and monster.minions:
        world.entities = [each for each in world.entities if each not in monster.minions]
        journal.lines.append("Its skeletons fall to dust.")
    hero.xp += monster.worth
    if hero.xp >= xp_needed(hero):
        hero.xp -= xp_needed(hero)
        hero.level += 1
        hero.max_hp += 5
        hero.hp = min(hero.max_hp, hero.hp + 12)
        journal.lines.append(f"You reach level {hero.level}!")


def _pick_up(world: w.World, journal: w.Journal) -> None:
    hero = world.hero
    for item in [each for each in world.entities if isinstance(each, w.Item) and each.at == hero.at]:
        world.entities.remove(item)
        if isinstance(item, w.Gold):
            hero.gold += item.coins
            journal.lines.append(f"You find {item.coins} gold.")
            continue
        hero.pack.append(item)
        if isinstance(item, w.Weapon):
            hero.weapon = max(hero.weapon, item, key=lambda weapon: weapon.damage.mean)
            journal.lines.append(f"You take the {item.name.lower()} ({item.damage}).")
        else:
            journal.lines.append(f"You take the {type(item).__name__.lower()}.")


def _end_turn(world: w.World, journal: w.Journal) -> None:
    hero, in_sight = world.hero, visible(world)
    world.explored |= in_sight
    steps = steps_from(world, hero.at, SCENT)
    for monster in [each for each in world.entities if isinstance(each, w.Monster)]:
        if world.is_over:
            return
        if monster.at not in steps:
            monster.target = None
        elif monster.target is None:
            monster.target = hero if in_sight[monster.at] and steps[monster.at] < 7 else None
        elif steps[monster.at] == 1:
            damage = _attack(world, monster.target, monster.bite, armour=10 - world.depth)
            journal.lines.append(f"The {_name(monster)} " + (f"hits you for {damage}." if damage else "misses."))
        else:
            closer = [spot for spot in neighbours(monster.at) if steps.get(spot, SCENT) < steps[monster.at]]
            monster.at = next(filter(world.is_free, closer), monster.at)
