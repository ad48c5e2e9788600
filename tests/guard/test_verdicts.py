"""One game is frozen, its code is changed in one way after another, and the check must judge each rightly.

The golden save is a new game, whose lists are empty and whose optional parts are None, so it shows almost nothing.
"""

import pytest
from support.releases import edited, load_module

from longsave import guard

GAME = """
class Colour(Enum):
    RED = 1
    GREEN = 2
    BLUE = 3

class Status(Flag):
    WET = auto()
    COLD = auto()

@dataclass
class Gem:
    carats: int
    colour: Colour

@dataclass
class Item:
    name: str
    price: Decimal
    gem: Gem | None = None

@dataclass
class Sword(Item):
    edge: int = 1

@dataclass
class Potion(Item):
    doses: int = 1

class Pet:
    def __init__(self):
        self.tricks = 0

class Point(NamedTuple):
    x: int
    y: int

class Options(TypedDict):
    volume: Annotated[int, Ge(0), Le(100)]
    nick: NotRequired[str]

@dataclass
class Skill:
    title: str
    branches: list[Skill]

@dataclass
class Enemy:
    kind: str
    hp: int
    stance: Literal["idle", "angry"]
    loot: list[Item]
    stats: dict[str, int]
    status: Status

class Money:
    def __init__(self, cents):
        self.cents = cents

class Spell:
    power: int = 1

@dataclass
class Hero:
    name: str = "Rook"
    xp: int = 0
    speed: float = 1.0
    pets: list[Pet] = field(default_factory=list)
    home: Point | None = None
    options: Options | None = None
    skill: Skill | None = None
    enemies: list[Enemy] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)
    span: tuple[int, str] | None = None
    born: date | None = None
    tags: list[str] = field(default_factory=list)
    purse: Money = field(default_factory=lambda: Money(250))
    notes: dict[str, Any] = field(default_factory=dict)
    drift: Annotated[float, AllowNaN] = 0.0
    # more fields

@dataclass
class Menu:
    place: str = "Inn"

# more code
MONEY = Converter(Money, int, lambda money: money.cents, Money)
STEPS = []
SAVE_STEPS = []
saves = SaveManager(MemoryStore(), version=1 + len(SAVE_STEPS), migrations=SAVE_STEPS)
saves.track("hero", Schema(Hero, version=1 + len(STEPS), migrations=STEPS, types=[Spell], converters=[MONEY]))
saves.track("visits", list[Point])
saves.register_menu(Schema(Menu), Menu)
"""

NO_SWORD = "@dataclass\nclass Sword(Item):\n    edge: int = 1\n"
HP_RENAMED = ("    hp: int\n", "    health: int\n")
HP_BOUNDED = ("    hp: int\n", "    hp: Annotated[int, Ge(0)]\n")
KIND_AN_ENUM = ("kind: str", "kind: Kind", "class Status(", "class Kind(Enum):\n    ORC = 1\n\nclass Status(")
ENEMY_HOOK = "    status: Status\n"


def steps(actions, code=""):
    return "\nSTEPS = []", f"\n{code}\nSTEPS = [Migration(1, {actions})]"


def save_steps(actions, code=""):
    return "SAVE_STEPS = []", f"{code}\nSAVE_STEPS = [SaveMigration(1, {actions})]"


def on_enemies(statement):
    return steps("step", f"def step(data):\n    for enemy in data['enemies']:\n        {statement}")


def hook(result):
    return ENEMY_HOOK, f"{ENEMY_HOOK}    @staticmethod\n    def __migrate__(old):\n        return {result}\n"


# Changes with no migration. Each has the id of what must be found, or None if nothing must.
UNAIDED = {
    "nothing": (None,),
    "a new field with a default": (None, "# more fields", "mana: int = 5"),
    "a new field with a factory": (None, "# more fields", "seen: set[str] = field(default_factory=set)"),
    "a new default": (None, "xp: int = 0", "xp: int = 10"),
    "fields reordered": (None, "    x: int\n    y: int", "    y: int\n    x: int"),
    "enum members reordered": (None, "RED = 1\n    GREEN = 2", "GREEN = 1\n    RED = 2"),
    "a new enum member": (None, "BLUE = 3", "BLUE = 3\n    PINK = 4"),
    "an enum member renamed, with an alias": (None, "RED = 1", "CRIMSON = 1\n    RED = 1"),
    "an enum renamed": (None, "Colour", "Hue"),
    "a declared dataclass renamed": (None, "Gem", "Jewel"),
    "a class moved": (None, "# more code", "Sword.__module__ = 'elsewhere'"),
    "a subclass renamed and pinned": (None, "class Sword(Item):", "class Blade(Item):\n    __save_name__ = 'Sword'"),
    "a new subclass": (None, "# more code", "@dataclass\nclass Bow(Item):\n    reach: int = 2"),
    "int to float": (None, "carats: int", "carats: float"),
    "int to optional": (None, "carats: int", "carats: int | None"),
    "str to str or Decimal": (None, "kind: str", "kind: str | Decimal"),
    "int to Any": (None, "carats: int", "carats: Any"),
    "a looser contract": (None, "Ge(0), Le(100)", "Ge(-5), Le(200)"),
    "the same contract in other words": (None, "Ge(0), Le(100)", "Interval(gt=-1, lt=101)"),
    "a wider Literal": (None, '"idle", "angry"', '"idle", "angry", "asleep"'),
    "a Literal to str": (None, 'Literal["idle", "angry"]', "str"),
    "a NamedTuple to a dataclass": (None, "class Point(NamedTuple):", "@dataclass\nclass Point:"),
    "a new optional key": (None, "nick: NotRequired[str]", "nick: NotRequired[str]\n    mute: NotRequired[bool]"),
    "a plain class gains a field with a default": (None, "class Pet:", "class Pet:\n    age: int = 0"),
    "a new transient field": (None, "# more fields", "sprite: Transient[object] = None"),
    "a new provider": (None, "saves.register_menu", "saves.track('quests', list[str])\nsaves.register_menu"),
    "another format": (None, "MemoryStore(),", "MemoryStore(), serializer=Binary(), transforms=[Zstd()],"),
    "a field renamed": ("renamed-field:hero:Hero.xp", "xp: int", "experience: int"),
    "a field renamed in an empty list": ("renamed-field:hero:Enemy.hp", *HP_RENAMED),
    "a field renamed four deep": ("renamed-field:hero:Gem.carats", "carats: int", "weight: int"),
    "a field renamed in a subclass": ("renamed-field:hero:Sword.edge", "edge: int", "sharpness: int"),
    "a field renamed in a plain class": ("renamed-field:hero:Pet.tricks", "self.tricks", "self.skills"),
    "a field renamed in a class under Any": ("renamed-field:hero:Spell.power", "power: int", "might: int"),
    "a field renamed in the menu": ("renamed-field:(menu):Menu.place", "place: str", "area: str"),
    "a field lost": ("lost-field:hero:Enemy.hp", "    hp: int\n", ""),
    "a field lost and ignored": (
        "lost-field:hero:Hero.xp",
        "    xp: int = 0\n",
        "",
        "types=",
        "extra='ignore', types=",
    ),
    "a field made transient": ("lost-field:hero:Enemy.hp", "    hp: int\n", "    hp: Transient[int]\n"),
    "a new field with no default": ("new-field:hero:Enemy.armour", "    hp: int\n", "    hp: int\n    armour: int\n"),
    "a plain class gains a field": ("new-field:hero:Pet.age", "self.tricks = 0", "self.tricks = self.age = 0"),
    "an optional key made required": ("new-field:hero:Options.nick", "NotRequired[str]", "str"),
    "int to str": ("retyped:hero:Gem.carats", "carats: int", "carats: str"),
    "float to int": ("retyped:hero:Hero.scores[*]", "dict[int, float]", "dict[int, int]"),
    "an enum to str": ("retyped:hero:Gem.colour", "colour: Colour", "colour: str"),
    "str to an enum": ("retyped:hero:Enemy.kind", *KIND_AN_ENUM),
    "optional to required": ("retyped:hero:Item.gem", "gem: Gem | None", "gem: Gem"),
    "a list to a set": (
        "retyped:hero:Hero.tags",
        "tags: list[str] = field(default_factory=list)",
        "tags: set[str] = ()",
    ),
    "int keys to str keys": ("retyped:hero:Hero.scores[key]", "dict[int, float]", "dict[str, float]"),
    "a longer tuple": ("retyped:hero:Hero.span", "tuple[int, str]", "tuple[int, str, int]"),
    "date to datetime": ("retyped:hero:Hero.born", "born: date", "born: datetime"),
    "Any to int": ("retyped:hero:Hero.notes[*]", "dict[str, Any]", "dict[str, int]"),
    "one record for another": ("retyped:hero:Item.gem", "gem: Gem | None", "gem: Point | None"),
    "a converter stores another type": ("retyped:hero:Hero.purse", "Converter(Money, int,", "Converter(Money, str,"),
    "an enum member lost": ("lost-member:hero:Gem.colour:BLUE", "    BLUE = 3\n", ""),
    "a flag renamed": ("lost-member:hero:Enemy.status:WET", "WET =", "SOAKED ="),
    "a subclass lost": ("lost-class:hero:Enemy.loot[*]:Sword", NO_SWORD, ""),
    "a subclass renamed": ("lost-class:hero:Enemy.loot[*]:Sword", "class Sword", "class Blade"),
    "a class unlisted": ("lost-class:hero:Spell:Spell", "types=[Spell]", "types=[]"),
    "Decimal to Decimal or str": ("widened:hero:Item.price", "price: Decimal", "price: Decimal | str"),
    "Decimal to Decimal or Fraction": ("widened:hero:Item.price", "price: Decimal", "price: Decimal | Fraction"),
    "an enum to Any": ("widened:hero:Gem.colour", "colour: Colour", "colour: Any"),
    "a record to a record or dict": ("widened:hero:Item.gem", "Gem | None", "Gem | dict[str, Any] | None"),
    "int keys to int or str keys": ("widened:hero:Hero.scores[key]", "dict[int, float]", "dict[int | str, float]"),
    "a new bound": ("contract:hero:Enemy.hp", *HP_BOUNDED),
    "a tighter bound": ("contract:hero:Options.volume", "Le(100)", "Le(99)"),
    "a new length": ("contract:hero:Enemy.kind", "kind: str", "kind: Annotated[str, MaxLen(20)]"),
    "a list that must have items": ("contract:hero:Enemy.loot", "list[Item]", "Annotated[list[Item], MinLen(1)]"),
    "a narrower Literal": ("contract:hero:Enemy.stance", '"idle", "angry"', '"idle"'),
    "a new Predicate": ("contract:hero:Enemy.kind", "kind: str", "kind: Annotated[str, Predicate(str.islower)]"),
    "a new __check__": (
        "contract:hero:Gem",
        "    colour: Colour\n",
        "    colour: Colour\n    def __check__(self): ...\n",
    ),
    "NaN no longer allowed": ("contract:hero:Hero.drift", "Annotated[float, AllowNaN]", "float"),
    "a provider's key changed": ("key:visits", '"visits"', '"places"'),
    "a provider removed": ("key:visits", 'saves.track("visits", list[Point])', ""),
    "the menu removed": ("key:(menu)", "saves.register_menu(Schema(Menu), Menu)", ""),
    "encryption, with no also_read": (
        "save:golden",
        "MemoryStore(),",
        "MemoryStore(), transforms=[Encrypt(bytes(32))],",
    ),
    "a verifier": (
        "seal",
        "MemoryStore(),",
        "MemoryStore(), verifier=Verifier(signing.keypair().public, subject='a'),",
    ),
    "a __migrate__": (None, *HP_RENAMED, *hook("{('health' if k == 'hp' else k): v for k, v in old.items()}")),
    "a __migrate__ that forgets a field": ("hook:hero:Enemy", *HP_RENAMED, *hook("{'health': old['hp']}")),
    "a __migrate__ with a typo": ("hook:hero:Enemy", *HP_RENAMED, *hook("{'health': old['hpp']}")),
    "a subclass lost to Unknown": ("?lost-class:hero:Enemy.loot[*]:Sword", NO_SWORD, "", "[Item]", "[Item | Unknown]"),
    "a plain class gains an annotation": ("?retyped:hero:Pet.tricks", "class Pet:", "class Pet:\n    tricks: int"),
    "float to float or str": ("?widened:hero:Hero.speed", "speed: float", "speed: float | str"),
}

SKILL_RENAMED = ("title: str", "label: str")
WALK = "def walk(skill):\n    return {'label': skill['title'], 'branches': [*map(walk, skill['branches'])]}"
SPLIT = "def split(save):\n    save['xp'] = {'version': 1, 'data': save['hero']['data'].pop('xp')}"
XP_APART = ("    xp: int = 0\n", "", "saves.register_menu", "saves.track('xp', int)\nsaves.register_menu")
MERGED = (
    'saves.track("visits", list[Point])',
    "",
    "# more fields",
    "visits: list[Point] = field(default_factory=list)",
)

MIGRATED = {
    "a rename": (None, *HP_RENAMED, *steps("rename('enemies[*].hp', 'health')")),
    "a rename by hand": (None, *HP_RENAMED, *on_enemies("enemy['health'] = enemy.pop('hp')")),
    "a removal": (None, "    hp: int\n", "", *steps("remove('enemies[*].hp')")),
    "a default": (None, "    hp: int\n", "    hp: int\n    ac: int\n", *steps("add_default('enemies[*].ac', 0)")),
    "a conversion": (None, "carats: int", "carats: str", *steps("convert('enemies[*].loot[*].gem.carats', str)")),
    "a change of unit": (None, *steps("convert('enemies[*].hp', lambda hp: hp * 10)")),
    "a remap": (None, "    BLUE = 3\n", "", *steps("remap('enemies[*].loot[*].gem.colour', {'BLUE': 'RED'})")),
    "a clamp": (None, *HP_BOUNDED, *steps("convert('enemies[*].hp', lambda hp: max(hp, 0))")),
    "a clamp by hand": (None, *HP_BOUNDED, *on_enemies("enemy['hp'] = max(enemy['hp'], 0)")),
    "a subclass renamed": (None, "class Sword", "class Blade", *steps("each('Sword', set_value('$type', 'Blade'))")),
    "each, on a plain class": (None, "self.tricks", "self.skills", *steps("each('Pet', rename('tricks', 'skills'))")),
    "each, under Any": (None, "power: int", "might: int", *steps("each('Spell', rename('power', 'might'))")),
    "a tree walked by hand": (None, *SKILL_RENAMED, *steps("convert('skill', lambda s: s and walk(s))", WALK)),
    "a widened type, tagged": (
        None,
        *("price: Decimal", "price: Decimal | str"),
        *steps("convert('enemies[*].loot[*].price', lambda p: {'$type': 'decimal.Decimal', '$value': p})"),
    ),
    "a ready value": (
        None,
        "carats: int",
        "carats: Decimal",
        *steps("convert('enemies[*].loot[*].gem.carats', Decimal)"),
    ),
    "a key renamed": (None, '"visits"', '"places"', *save_steps("rename('visits', 'places')")),
    "a provider dropped": (None, 'saves.track("visits", list[Point])', "", *save_steps("remove('visits')")),
    "a provider split": (None, *XP_APART, *save_steps("split", SPLIT)),
    "a step that needs a version": (
        None,
        *("    xp: int = 0\n", "    points: int = 0\n", *steps("rename('xp', 'points')")),
        *save_steps("convert('hero.data.points', abs), needs={'hero': 2}"),
    ),
    "providers merged": (None, *MERGED, *save_steps("move('visits.data', 'hero.data.visits'), remove('visits')")),
    "providers merged, envelope and all": (
        "retyped:hero:Hero.visits",
        *(*MERGED, *save_steps("move('visits', 'hero.data.visits')")),
    ),
    "a step that leaves malformed data": ("retyped:hero:Hero.scores", *steps("set_value('scores', {'$pairs': 3})")),
    "a gap": ("gap:hero", "version=1 + len(STEPS)", "version=3", *steps("")),
    "a version with no step": ("gap:hero", "version=1 + len(STEPS)", "version=2"),
    "a gap in the whole save": ("gap", "version=1 + len(SAVE_STEPS)", "version=2"),
    "a misspelt list": ("renamed-field:hero:Enemy.hp", *HP_RENAMED, *steps("rename('enemys[*].hp', 'health')")),
    "a misspelt new name": ("renamed-field:hero:Enemy.helth", *HP_RENAMED, *steps("rename('enemies[*].hp', 'helth')")),
    "a misspelt path that no type shows": ("path:hero:1:enemies[*].hpp", *steps("convert('enemies[*].hpp', abs)")),
    "a path without its [*]": ("step:hero", *steps("convert('enemies.hp', abs)")),
    "a misspelt path to a default": ("path:hero:1:enemys[*].hp", *steps("add_default('enemys[*].hp', 1)")),
    "a misspelt path inside each": ("path:hero:1:egde", *steps("each('Sword', convert('egde', abs))")),
    "each, on a class with no $type": ("path:hero:1:Enemy", *steps("each('Enemy', convert('hp', abs))")),
    "a misspelt path in the whole save": ("path:1:hero.xp", *save_steps("convert('hero.xp', abs)")),
    "a misspelt key by hand": ("step:hero", *HP_RENAMED, *on_enemies("enemy['health'] = enemy.pop('hpp')")),
    "a misspelt name by hand": ("step:hero", *on_enemies("enemy['hp'] = enmy['hp']")),
    "None forgotten by hand": (
        "step:hero",
        *on_enemies("enemy['hp'] += sum(item['gem']['carats'] for item in enemy['loot'])"),
    ),
    "a member forgotten by hand": (
        "step:hero",
        *steps("convert('enemies[*].loot[*].gem.colour', lambda name: {'RED': 'RED', 'GREEN': 'RED'}[name])"),
    ),
    "a remap to a misspelt member": (
        "lost-member:hero:Gem.colour:REDD",
        *("    BLUE = 3\n", "", *steps("remap('enemies[*].loot[*].gem.colour', {'BLUE': 'REDD'})")),
    ),
    "a conversion to the wrong type": ("retyped:hero:Enemy.hp", *steps("convert('enemies[*].hp', str)")),
    "a tree renamed at its root only": (
        "renamed-field:hero:Skill.title",
        *SKILL_RENAMED,
        *steps("rename('skill.title', 'label')"),
    ),
    "a rename that hides a tighter contract": (
        "contract:hero:Enemy.health",
        *("    hp: int\n", "    health: Annotated[int, Ge(0)]\n", *steps("rename('enemies[*].hp', 'health')")),
    ),
    "a rename that hides a widening": (
        "widened:hero:Item.cost",
        *("price: Decimal", "cost: Decimal | str", *steps("rename('enemies[*].loot[*].price', 'cost')")),
    ),
    "a clamp on one side only": (
        "contract:hero:Enemy.hp",
        *(
            "    hp: int\n",
            "    hp: Annotated[int, Ge(0), Le(999)]\n",
            *on_enemies("enemy['hp'] = max(enemy['hp'], 0)"),
        ),
    ),
    "a key renamed wrongly": ("key:plaecs", '"visits"', '"places"', *save_steps("rename('visits', 'plaecs')")),
    "a converter that changes values": (
        "meaning:hero:Money",
        "money.cents, Money)",
        "money.cents, lambda n: Money(n * 100))",
    ),
    "text that a table must know": ("?step:hero", *on_enemies("enemy['kind'] = {'orc': 'ORC'}[enemy['kind']]")),
    "text remapped to an enum": (
        "?lost-member:hero:Enemy.kind",
        *KIND_AN_ENUM,
        *steps("remap('enemies[*].kind', {'orc': 'ORC'})"),
    ),
    "a key that a dict must have": ("?step:hero:luck", *on_enemies("enemy['hp'] += enemy['stats']['luck']")),
    "a path into a dict": ("?path:hero:1:notes.old", *steps("rename('notes.old', 'new')")),
}

IDLE_STEPS = {"no step": (), "an idle step": steps(""), "an idle step of the whole save": save_steps("")}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("game")
    guard.freeze(load_module(folder, GAME).saves, "1.0", folder / "history")
    return folder / "history"


def assert_verdict(report, expected):
    """An id that starts with ? must be among what could not be checked, and nothing may fail."""
    if expected is None:
        assert report.ok and not report.unchecked, str(report)
    elif expected.startswith("?"):
        assert report.ok and any(each.id.startswith("maybe-" + expected[1:]) for each in report.unchecked), str(report)
    else:
        assert not report.ok and expected in [each.id for each in report.failures], str(report)


@pytest.mark.slow_unless(idle=["no step"])
@pytest.mark.parametrize("idle", IDLE_STEPS)
@pytest.mark.parametrize("name", UNAIDED)
def test_a_change_with_no_migration_for_it(name, idle, history, tmp_path):
    """With no step the shapes are compared, and with one the examples are followed. The verdicts must agree."""
    expected, *edits = UNAIDED[name]
    today = load_module(tmp_path, edited(GAME, *edits, *IDLE_STEPS[idle]))
    assert_verdict(guard.check(today.saves, history), expected)


@pytest.mark.parametrize("name", MIGRATED)
def test_a_change_with_a_migration(name, history, tmp_path):
    expected, *edits = MIGRATED[name]
    assert_verdict(guard.check(load_module(tmp_path, edited(GAME, *edits)).saves, history), expected)


@pytest.mark.parametrize(
    "edits",
    [
        HP_RENAMED,
        ("carats: int", "weight: int", "loot: list", "drops: list", "enemies: list", "foes: list"),
        ('saves.track("visits", list[Point])', ""),
        ("    hp: int\n", ""),
        ("    doses: int = 1", "    doses: int = 1\n    brew: str = field(kw_only=True)"),
        ("    name: str\n", "    label: str\n"),
        ("    hp: int\n", "    hp: int\n    armour: int\n"),
        ("self.tricks", "self.skills"),
        ("power: int", "might: int"),
        ("edge: int", "sharpness: int"),
        ("BLUE = 3", "AZURE = 3"),
        ("class Sword", "class Blade"),
        ("price: Decimal", "price: Decimal | str"),
        ("Gem | None", "Gem | dict[str, Any] | None"),
        ('"visits"', '"places"'),
    ],
    ids=lambda edits: edits[1].strip() or "removed",
)
def test_the_drafted_migration_fixes_the_change(edits, history, tmp_path):
    source = edited(GAME, *edits)
    (draft,) = guard.check(load_module(tmp_path, source).saves, history).releases[0].drafts
    name = "SAVE_STEPS" if "SaveMigration(" in draft else "\nSTEPS"
    fixed = load_module(tmp_path, edited(source, f"{name} = []", f"{name} = [\n{draft}\n]"))
    assert_verdict(guard.check(fixed.saves, history), None)
