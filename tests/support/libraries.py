"""States made of other libraries' objects: how to make each, how to play on, and the package to list."""

import importlib
import sys
from dataclasses import dataclass
from typing import Any

from longsave import SaveManager, Schema, Snapshot

__all__ = ["GAMES", "Snapshot", "manager", "play_on"]


@dataclass(frozen=True)
class Position:
    x: int
    y: int


def ecs():
    import tcod.ecs

    registry = tcod.ecs.Registry()
    player = registry["player"]
    player.components[Position], player.components["gold", int] = Position(1, 2), 5
    player.tags.add("hero")
    for number in range(30):
        orc = registry.new_entity({Position: Position(number, 0)})
        orc.relation_tag["Target"] = player
    return {"player": player, "registry": registry}


def play_ecs(state):
    registry, player = state["registry"], state["player"]
    hunters = registry.Q.all_of(components=[Position], relations=[("Target", player)])
    return (
        registry["player"] is player,
        player.components["gold", int],
        sorted(e.components[Position].x for e in hunters),
    )


def components():
    import esper

    esper.clear_database()
    for number in range(5):
        esper.create_entity(Position(number, 0))
    return esper._entities, esper._components


def play_components(state):
    import esper

    esper._entities, esper._components = state
    esper.clear_cache()
    return sorted((entity, position.x) for entity, position in esper.get_component(Position))


def physics():
    import pymunk

    space = pymunk.Space()
    space.gravity = (0, -100)
    space.add(pymunk.Segment(space.static_body, (-50, 0), (50, 0), 1))
    bodies = [pymunk.Body(1, 10) for _ in range(3)]
    for number, body in enumerate(bodies):
        body.position = (number * 0.7, 3 + 3 * number)
        space.add(body, pymunk.Circle(body, 1))
    space.add(pymunk.PinJoint(*bodies[:2]))
    for _ in range(20):
        space.step(0.02)
    return bodies, space


def play_physics(state):
    bodies, space = state
    for _ in range(50):
        space.step(0.02)
    return [tuple(body.position) for body in bodies]


def by_length(text):
    return -len(text)


def sorted_things():
    from sortedcontainers import SortedDict, SortedKeyList, SortedList, SortedSet

    return SortedList([3, 1]), SortedKeyList(["a", "ccc"], key=by_length), SortedSet([3, 1]), SortedDict({3: 0, 1: 0})


def play_sorted(state):
    state[0].add(2), state[1].add("bb"), state[2].add(2), state[3].update({2: 0})
    return list(map(list, state))


def graphs():
    import networkx

    grid, roads = networkx.grid_2d_graph(3, 3), networkx.DiGraph([(1, 2)])
    assert grid.nodes and grid.edges and grid.adj and roads.succ
    return grid, roads


def play_graphs(state):
    import networkx

    grid, roads = state
    grid.add_edge((0, 0), (2, 2)), roads.add_edge(2, 3)
    return networkx.shortest_path(grid, (0, 0), (2, 2)), len(grid.edges), list(roads.succ[2]), list(roads.pred[3])


def console():
    import tcod.console
    import tcod.random

    screen, dice = tcod.console.Console(4, 2), tcod.random.Random(seed=1)
    screen.print(0, 0, "hi")
    dice.randint(0, 9)
    return screen, dice


def play_console(state):
    screen, dice = state
    screen.print(2, 1, "yo")
    return screen.ch.tolist(), [dice.randint(0, 999) for _ in range(5)]


GAMES = {
    "tcod-ecs": (ecs, play_ecs, "tcod.ecs"),
    "esper": (components, play_components, "esper"),
    "pymunk": (physics, play_physics, "pymunk"),
    "sortedcontainers": (sorted_things, play_sorted, "sortedcontainers"),
    "networkx": (graphs, play_graphs, "networkx"),
    "tcod": (console, play_console, "tcod"),
}


def manager(folder, name, **options):
    listed = [importlib.import_module(GAMES[name][2]), sys.modules[__name__]]
    saves = SaveManager(folder, strict=True, **options)
    saves.track("state", Schema(Any, types=listed, functions=listed))
    return saves


def play_on(folder, name):
    for slot in ("json", "bin"):
        print(repr(GAMES[name][1](manager(folder, name).read(slot)["state"])))
