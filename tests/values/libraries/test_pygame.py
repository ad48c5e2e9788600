"""pygame's values, sprites and groups."""

import pickle
from dataclasses import dataclass
from typing import Any

import pytest
from support.imports import imported
from support.roundtrip import comes_back, copies, format_of, loaded_as, refused

from longsave import SaveError, Schema, SchemaMismatch, durable, parse, to_data

pygame = pytest.importorskip("pygame")
sprite = pygame.sprite


class Frigate(sprite.Sprite):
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


@pytest.mark.parametrize("naming", [{}, {"naming": "pascal"}])
def test_a_vector_keeps_its_epsilon(naming):
    @dataclass
    class Wall:
        height: int

    rough, deep = pygame.Vector2(1, 2), pygame.Vector3(1, 2, 3)
    rough.epsilon = deep.epsilon = 0.5
    value = ([rough, Wall(1), pygame.Vector2(3, 4), rough], deep)
    for things, copy in comes_back(value, tuple[list[pygame.Vector2 | Wall], Any], **naming):
        assert (things[0].epsilon, things[2].epsilon, copy.epsilon) == (0.5, 1e-6, 0.5)
    assert (format_of(rough, Any), format_of(pygame.Vector2(1, 2), Any)) == (2, 1)
    assert durable.digest(rough) == durable.digest(pygame.Vector2(1, 2))
    assert to_data([Wall(1)], list[pygame.Vector2 | pygame.Surface | Wall]) == [{"height": 1}]
    with pytest.raises(SaveError):
        parse(to_data(rough, pygame.Vector2), pygame.Vector3)


def test_shapes_come_back():
    geometry = pytest.importorskip("pygame.geometry")
    shapes = [geometry.Circle(0.1, 2, 3.5), *([geometry.Line(0.1, 2, 3, 4)] if hasattr(geometry, "Line") else [])]
    assert {repr(copy) for copy in copies(shapes, Any)} == {repr(shapes)}


@pytest.mark.parametrize("base", [pygame.Vector2, pygame.Vector3, pygame.Rect, pygame.Color])
def test_a_subclass_of_a_value_keeps_its_numbers_and_attributes(base):
    class Own(base):
        def __init__(self, owner):
            super().__init__(*range(1, 5)[: 2 if base is pygame.Vector2 else 3 if base is pygame.Vector3 else 4])
            self.owner = owner

    value = Own.__new__(Own)
    value.__init__("me")
    assert {(type(copy), *copy, copy.owner) for copy in copies(value, Own)} == {(Own, *value, "me")}


def test_sprites_keep_their_groups_and_groups_their_order():
    @dataclass
    class Scene:
        player: Frigate
        everyone: sprite.Group
        foes: sprite.AbstractGroup
        chosen: sprite.GroupSingle

    everyone, foes, chosen = Camera(), sprite.RenderUpdates(), sprite.GroupSingle()
    ships = [Frigate(number, everyone) for number in range(20)]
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
    ships = [Frigate("a", group), Frigate("b", group)]
    for copy in copies(ships[1], Frigate):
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
    class Token(Frigate):
        def __hash__(self):
            return hash(getattr(self, "name", None))

    group = sprite.Group(Token("a"), Token("b"))
    for copy in copies(group, sprite.Group, types=[Token]):
        assert names(copy) == ["a", "b"]
        assert all(member in copy for member in copy)


class Orc(sprite.Sprite):
    def __init__(self, image):
        super().__init__()
        self.image, self.rect = image, pygame.Rect(0, 0, 4, 4)


def red():
    surface = pygame.Surface((4, 4))
    surface.fill("red")
    return surface


def test_a_sprites_image_comes_back_and_a_shared_one_is_stored_once():
    image = red()
    group = sprite.Group(Orc(image), Orc(image))
    assert format_of(group, sprite.Group) == 2
    for copy in copies(group, sprite.Group):
        copy.draw(screen := pygame.Surface((9, 9)))
        assert (screen.get_at((3, 3)), len({id(orc.image) for orc in copy})) == (pygame.Color("red"), 1)


def test_an_image_may_be_a_path_or_nothing_or_an_asset_by_its_id():
    assert [[orc.image for orc in copy] for copy in copies([Orc("orc.png"), Orc(None)], list[Orc])] == [
        ["orc.png", None]
    ] * 9
    old, new = {"orc": red()}, {"orc": red()}
    schemas = [Schema(Orc, content={"images": images}) for images in (old, new)]
    assert all(copy.image is new["orc"] for copy in loaded_as(Orc(old["orc"]), *schemas))


def test_an_image_that_the_class_rebuilds_is_not_stored():
    assert ("image" in to_data(Frigate("a"), Frigate), format_of(Frigate("a"), Frigate)) == (False, 1)


def test_a_save_with_an_image_loads_once_the_class_rebuilds_it():
    class Later(Orc):
        __save_name__ = "Orc"

        def __after_load__(self):
            self.image = "rebuilt"

    assert {copy.image for copy in loaded_as(Orc(red()), Schema(Orc), Schema(Later))} == {"rebuilt"}


def test_an_image_that_hides_the_classs_own_comes_back():
    class Goblin(Orc):
        image = "usual.png"

    assert {copy.image for copy in copies(Goblin("hurt.png"), Goblin)} == {"hurt.png"}


def test_an_image_that_an_old_save_lacks_takes_its_default():
    @dataclass(eq=False)
    class Coin(sprite.Sprite):
        image: str = "coin.png"

    assert parse({}, Coin).image == "coin.png"


def test_an_image_is_no_part_of_a_digest():
    assert durable.digest(Orc(red())) == durable.digest(Orc(None))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["OrderedUpdates", "RenderPlain", "RenderClear"])
def test_the_old_groups_load_as_either_pygame_stores_them(name):
    cls = getattr(sprite, name)
    group = cls(*map(Frigate, "cab"))
    for copy in [*copies(group, cls), *copies(group, Any, types=[Frigate])]:
        assert (type(copy), names(copy), len(copy)) == (cls, ["c", "a", "b"], 3)
    ship = to_data(Frigate("a"), Frigate)
    in_ce = [{"$type": name, "$sprites": [ship]}, {"$type": f"pygame.{name}", "$sprites": [ship]}]
    in_pygame = {"$type": name, "$extra": ["_spritelist"], "$sprites": [ship], "_spritelist": [ship]}
    for data in [*in_ce, in_pygame if name == "OrderedUpdates" else {"$type": "pygame.Group", "$sprites": [ship]}]:
        for declared in (cls, sprite.Group):
            copy = parse(data, declared)
            assert names(copy) == ["a"]
            copy.empty()
            assert (names(copy), getattr(copy, "_spritelist", [])) == ([], [])


def test_a_sprite_that_pygame_has_not_set_up_is_refused():
    refused([Frigate.__new__(Frigate)], list[Frigate], match="Sprite.__init__")


def test_an_image_that_is_rebuilt_only_sometimes_is_saved():
    class Mortal(Orc):
        is_dead = False

        def __after_load__(self):
            if self.is_dead:
                self.image = "bones.png"

    assert {copy.image for copy in copies(Mortal("orc.png"), Mortal)} == {"orc.png"}


def test_a_sprite_whose_pickled_groups_are_no_groups_is_refused():
    ship = sprite.Sprite()
    raw = pickle.dumps(ship, 2).replace(b"_Sprite__gq\x03}q\x04", b"_Sprite__gq\x03}q\x04\x8fK\x00s")
    assert raw != pickle.dumps(ship, 2)
    with pytest.raises(SchemaMismatch, match="cannot be made from what is stored"):
        imported(raw, sprite.Sprite)
