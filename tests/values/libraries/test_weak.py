"""Weak references, which come back as weak references to the loaded objects."""

import gc
import uuid
import weakref
from dataclasses import dataclass
from typing import Any

import pytest
from support.roundtrip import copies, format_of

from longsave import MemoryStore, SaveError, SaveManager, Schema, durable, parse, to_data

BURIED = []


class Node:
    def __init__(self, name, parent=None):
        self.name, self.parent = name, parent

    def hit(self):
        return self


@dataclass(frozen=True)
class Tag:
    text: str


class Watchers(weakref.WeakSet):
    def __init__(self, topic):
        super().__init__()
        self.topic = topic


def bury(reference):
    BURIED.append(reference)


SETTINGS = {"types": [Node, Tag, Watchers], "functions": [Node, bury]}


@pytest.mark.parametrize(
    ("make", "follow"),
    [
        (weakref.ref, lambda link: link()),
        (weakref.proxy, lambda link: link.hit()),
        (lambda node, *callback: weakref.WeakMethod(node.hit, *callback), lambda link: link()()),
    ],
    ids=["ref", "proxy", "method"],
)
def test_a_link_leads_to_the_loaded_object_and_does_not_keep_it(make, follow):
    root = Node("root")
    root.child = Node("child", make(root))
    value = [root, make(root, bury)]
    found = copies(value, Any, **SETTINGS)
    gc.collect()
    for copy in found:
        assert (follow(copy[0].child.parent) is copy[0], follow(copy[1]) is copy[0]) == (True, True)
        BURIED.clear()
        del copy[0]
        assert [each is copy[0] for each in BURIED] == [True]


def test_a_dead_reference_stays_dead_and_one_to_an_object_outside_the_save_dies():
    gone, other, outside = Node("gone"), Node("other"), Node("outside")
    links = {weakref.ref(gone), weakref.WeakMethod(other.hit), weakref.ref(outside)}
    value = (links, weakref.proxy(gone), weakref.proxy(lambda: None), weakref.WeakSet([outside]))
    del gone, other
    found = copies(value, Any, **SETTINGS)
    gc.collect()
    for its_links, proxy, function, watchers in found:
        assert ([link() for link in its_links], len(watchers)) == ([None] * 3, 0)
        assert (type(proxy), type(function)) == (weakref.ProxyType, weakref.CallableProxyType)
        with pytest.raises(ReferenceError):
            proxy.hit()


@pytest.mark.parametrize("make", [Node, Tag])
def test_weak_containers_hold_the_loaded_objects_until_they_go(make):
    things = [make("a"), make("b")]
    watchers = Watchers("rain")
    watchers.update(things)
    by_key = weakref.WeakKeyDictionary({thing: [number] for number, thing in enumerate(things)})
    value = [things, weakref.WeakSet(things), watchers, by_key, weakref.WeakValueDictionary(enumerate(things))]
    assert format_of(watchers, Watchers, **SETTINGS) == 2
    found = copies(value, Any, **SETTINGS)
    gc.collect()
    for its, members, its_watchers, keys, values in found:
        assert (set(members), set(its_watchers), its_watchers.topic) == (set(its), set(its), "rain")
        assert (keys[its[1]], values[1] is its[1]) == ([1], True)
        del its[0]
        assert list(map(len, (members, its_watchers, keys, values))) == [1] * 4


def test_an_object_may_be_in_its_own_weak_containers():
    node = Node("a")
    node.seen, node.scores = weakref.WeakSet([node]), weakref.WeakKeyDictionary({node: 1})
    assert all(copy in copy.seen and copy.scores[copy] == 1 for copy in copies(node, Node))


def test_a_target_that_would_load_as_a_copy_and_die_is_refused():
    for target in (frozenset([1]), uuid.uuid4(), Node("a").hit):
        links = [weakref.ref(target), weakref.proxy(target), weakref.WeakSet([target])]
        for link in [*links, weakref.WeakKeyDictionary({target: 1}), weakref.WeakValueDictionary({1: target})]:
            with pytest.raises(SaveError, match="would die"):
                to_data([target, link], Schema(Any, **SETTINGS))


def test_the_members_count_in_a_digest():
    tags = [Tag("a"), Tag("b")]
    assert len({durable.digest(weakref.WeakSet([tag]), Schema(Any, types=[Tag])) for tag in tags}) == 2


@pytest.mark.parametrize("keys", [("world", "quest"), ("quest", "world")])
def test_a_link_may_lead_into_another_provider(keys):
    node, saves = Node("a"), SaveManager(MemoryStore())
    cells = {key: saves.track(key, Schema(Any, types=[Node]), default=list) for key in keys}
    cells["world"].value, cells["quest"].value = [node], [weakref.ref(node)]
    saves.save("slot")
    saves.load("slot")
    gc.collect()
    assert cells["quest"].value[0]() is cells["world"].value[0] is not node


def test_a_save_cannot_set_a_weak_containers_insides_or_fill_it_with_numbers():
    data = to_data(weakref.WeakSet(), Any)
    for change in ({"$extra": ["_remove"], "_remove": 1}, {"$items": to_data({1}, Any)}):
        with pytest.raises(SaveError):
            parse({**data, **change}, Any)
