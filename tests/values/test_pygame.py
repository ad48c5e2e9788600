"""pygame's values, sprites and groups."""

from dataclasses import dataclass
from typing import Any

import pytest
from support.roundtrip import comes_back, copies, refused

from longsave import to_data

pygame = pytest.importorskip("pygame")
sprite = pygame.sprite


class Ship(sprite.Sprite):
    def __init__(self, name, *groups):
        super().__init__(*groups)
        self.name = name
        self.image = pygame.Surface((1, 1))
        self.rect = pygame.Rect(1, 2, 3, 4)

    def __after_load__(self):
        self.image = pygame.Surface(self.rect.size)
        self.groups_when_loaded = len(self.groups())


class Spark(sprite.DirtySprite):
    def __init__(self, name):
        super().__init__()
        self.name, self.visible, self.dirty = name, 0, 0


class Camera(sprite.Group):
    def __init__(self):
        super().__init__()
        self.offset = pygame.Vector2(3, 4)


def names(group):
    return [member.name for member in group]


def test_values_come_back_and_stay_shared():
    position = pygame.Vector2(0.1, float("inf"))
    values = [position, pygame.Vector3(1, 2, 3), pygame.Rect(-1, 2, 3, 4), pygame.Color(1, 2, 3, 4), position]
    values += [pygame.FRect(0.1, 2, 3, 4)] if hasattr(pygame, "FRect") else []
    comes_back(values, Any)
    comes_back(tuple(values), tuple[*map(type, values)])
    assert to_data(pygame.Rect(1, 2, 3, 4), pygame.Rect) == [1, 2, 3, 4]
    refused(pygame.Vector2(float("nan"), 0), pygame.Vector2, match="NaN")


def test_sprites_keep_their_groups_and_groups_their_order():
    @dataclass
    class Scene:
        player: Ship
        everyone: sprite.Group
        foes: sprite.AbstractGroup
        chosen: sprite.GroupSingle

    everyone, foes, chosen = Camera(), sprite.RenderUpdates(), sprite.GroupSingle()
    ships = [Ship(number, everyone) for number in range(20)]
    foes.add(ships[:0:-2])
    chosen.add(ships[3])
    for scene in copies(Scene(ships[3], everyone, foes, chosen), Scene):
        assert (names(scene.everyone), names(scene.foes)) == (names(everyone), names(foes))
        assert (scene.everyone.offset, scene.chosen.sprite) == ((3, 4), scene.player)
        assert set(scene.player.groups()) == {scene.everyone, scene.foes, scene.chosen}
        assert (scene.player.rect, scene.player.image.get_size()) == ((1, 2, 3, 4), (3, 4))
        assert scene.player.groups_when_loaded == 3
        scene.everyone.draw(pygame.Surface((9, 9)))
        scene.player.kill()
        assert (len(scene.everyone), len(scene.foes), len(scene.chosen)) == (19, 9, 0)


def test_a_sprite_brings_its_groups_with_it():
    group = sprite.Group()
    ships = [Ship("a", group), Ship("b", group)]
    for copy in copies(ships[1], Ship):
        assert names(*copy.groups()) == ["a", "b"]


@pytest.mark.parametrize("cls", [sprite.LayeredUpdates, sprite.LayeredDirty])
def test_layers_come_back(cls):
    def layers(group):
        return [(each.name, group.get_layer_of_sprite(each), each.layer, each.visible, each.dirty) for each in group]

    group, other = cls(default_layer=4), cls()
    sparks = [Spark(number) for number in range(6)]
    for spark in sparks:
        group.add(spark, layer=spark.name % 3)
    group.move_to_back(sparks[4])
    other.add(sparks[0], layer=9)
    sparks[1].dirty = 0
    for copy, other_copy in copies([group, other], Any, types=[Spark]):
        assert (layers(copy), layers(other_copy)) == (layers(group), layers(other))
        late = sprite.Sprite() if cls is sprite.LayeredUpdates else Spark(9)
        copy.add(late, layer=1)
        assert [copy.get_layer_of_sprite(each) for each in copy] == [-1, 0, 0, 1, 1, 2, 2]
        assert copy._default_layer == 4


def test_sprites_that_hash_themselves_stay_in_their_groups():
    class Token(Ship):
        def __hash__(self):
            return hash(getattr(self, "name", None))

    group = sprite.Group(Token("a"), Token("b"))
    for copy in copies(group, sprite.Group, types=[Token]):
        assert names(copy) == ["a", "b"]
        assert all(member in copy for member in copy)


def test_another_surface_on_a_sprite_is_refused():
    ship = Ship("a")
    ship.frames = [pygame.Surface((1, 1))]
    assert refused(sprite.Group(ship), sprite.Group, match="Transient").path == "$sprites[0].frames[0]"


def test_a_sprite_that_pygame_has_not_set_up_is_refused():
    refused([Ship.__new__(Ship)], list[Ship], match="Sprite.__init__")
