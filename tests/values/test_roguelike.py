"""A game that was written for pickle, saved with no change to its classes."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import roguelike
from support.roundtrip import comes_back

from longsave import Binary, Json, Migration, SaveManager, Schema, each, parse, set_value, to_data

GO_ON = """
import sys
import longsave
from support import roguelike

saves = longsave.SaveManager(sys.argv[1])
game = saves.track("game", longsave.Schema(roguelike.Engine, types=[roguelike]))
saves.load("slot")
game.value.play(40)
print(game.value.report())
"""


@pytest.fixture
def engine():
    engine = roguelike.Engine()
    engine.play(4)
    return engine


def test_the_whole_state_comes_back(engine):
    comes_back(engine, roguelike.Engine, types=[roguelike])


@pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)
def test_play_goes_on_in_a_new_process_exactly_as_in_the_original(engine, serializer, tmp_path):
    saves = SaveManager(tmp_path, serializer=serializer)
    saves.track("game", Schema(roguelike.Engine, types=[roguelike])).value = engine
    saves.save("slot")
    logged = len(engine.log)
    engine.play(40)
    assert len(engine.log) > logged + 20
    there = subprocess.check_output([sys.executable, "-c", GO_ON, tmp_path], cwd=Path(__file__).parents[1], text=True)
    assert there.strip() == engine.report()


def test_each_and_parse_work_on_the_graph(engine):
    stronger = Migration(1, each("Fighter", set_value("power", 9)))
    schema = Schema(roguelike.Engine, types=[roguelike], version=2, migrations=[stronger])
    later = parse(to_data(engine, schema), schema, version=1)
    actors = [entity for entity in later.game_map.entities if isinstance(entity, roguelike.Actor)]
    assert [(actor.fighter.power, actor.fighter.parent) for actor in actors] == [(9, actor) for actor in actors]
    assert len(actors) == 16
