"""Pickle's stack machine, which here builds a description of each call in place of making it."""

from __future__ import annotations

import _compat_pickle
import codecs
import io
import pickletools
import sys
from collections.abc import Callable
from typing import Any

from longsave.data.unfolding import CELL, CONTAINER
from longsave.errors import Code, CorruptData, SchemaMismatch
from longsave.importing.pickles.graph import Call, Entries, Global, Members
from longsave.limits import Budget, too_deep

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_OLD_TEXT = ("STRING", "BINSTRING", "SHORT_BINSTRING")
_OLD_TEXT_CODES = {opcode.code.encode() for opcode in pickletools.opcodes if opcode.name in _OLD_TEXT}
_LITERALS = ("INT", "BININT", "LONG", "FLOAT", "BINFLOAT", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINBYTES")
_HIGHEST_PROTOCOL = 5
_CALL_SIZE = 4 * CONTAINER


def read_graph(raw: bytes, budget: Budget) -> tuple[Any, bool]:
    """The root, and whether it has Python 2's strings, which may be text or bytes."""
    stream = io.BytesIO(raw)
    machine, start, is_old = _Machine(budget), 0, False
    try:
        while (code := stream.read(1)) != b".":
            if code not in _OPCODES:
                raise ValueError(f"{code!r} is no opcode" if code else "it ends too soon")
            read, run = _OPCODES[code]
            is_old = is_old or code in _OLD_TEXT_CODES
            run(machine, read(stream))
            budget.spend(CONTAINER // 2)
            start = stream.tell()
        root = machine.result()
    except (ValueError, LookupError, OverflowError) as error:
        problem = "a value that it refers to is missing" if isinstance(error, LookupError) else str(error)[:200]
        raise CorruptData(f"it is not a whole pickle. At byte {start:,}, {problem}.") from None
    if raw[stream.tell() :].strip(b"\0\r\n "):
        raise CorruptData(
            f"it goes on after its first pickle, which ends at byte {stream.tell():,}.",
            hint="If the game called pickle.dump several times on one file, only one call's bytes can be imported.",
        )
    return root, is_old


def _unsupported(what: str) -> SchemaMismatch:
    return SchemaMismatch(f"it was pickled with {what}, which cannot be imported.", code=Code.UNSAVABLE)


class _Machine:
    """It has a method for each opcode that does more than push its argument."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._protocol = budget, 0
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._globals: dict[tuple[str, str], Global] = {}
        self._nesting: dict[int, tuple[int, int, Any]] = {}
        self._unclaimed: Call | None = None
        self._dropped_calls = 0

    def result(self) -> Any:
        if self._dropped_calls:
            raise _unsupported("a call whose result is not used, such as a state setter")
        if len(self.stack) != 1 or self._below_marks:
            raise ValueError("it does not end with one value")
        return self.stack[0]

    def _marked(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _popped(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _nested(self, value: Any, items: Any) -> Any:
        """A save repeats an immutable value for each holder, so one that holds the same twice doubles at each level."""
        self._budget.spend(len(items) * CELL)
        depth, size = 0, 1 + len(items)
        for item in items:
            if (known := self._nesting.get(id(item))) is not None:
                depth, size = max(depth, known[0]), size + known[1]
        if depth >= self._budget.limits.max_depth:
            raise too_deep(self._budget.limits.max_depth)
        if size * CONTAINER > self._budget.left:
            self._budget.spend(size * CONTAINER)
        self._nesting[id(value)] = (depth + 1, size, value)
        return value

    def _push_tuple(self, items: list[Any]) -> None:
        self.stack.append(self._nested(tuple(items), items))

    def proto(self, number: int) -> None:
        if number > _HIGHEST_PROTOCOL:
            raise ValueError(f"it has protocol {number}, and the highest is {_HIGHEST_PROTOCOL}")
        self._protocol = number

    def frame(self, _: int) -> None:
        """Frames only help a reader to buffer."""

    readonly_buffer = frame

    def mark(self, _: None) -> None:
        self._below_marks.append(self.stack)
        self.stack = []

    def pop(self, _: None) -> None:
        if not self.stack:
            self._marked()
        elif self.stack.pop() is self._unclaimed is not None:
            self._dropped_calls += 1

    def pop_mark(self, _: None) -> None:
        self._marked()

    def dup(self, _: None) -> None:
        self.stack.append(self.stack[-1])

    def put(self, index: int) -> None:
        self._memo[index], self._unclaimed = self.stack[-1], None

    def memoize(self, _: None) -> None:
        self.put(len(self._memo))

    def get(self, index: int) -> None:
        value, dropped = self._memo[index], self._unclaimed
        self.stack.append(value)
        # An object whose arguments lead back to it is made twice. Pickle drops the second, and takes the first.
        if dropped is not None and self._dropped_calls and type(value) is Call:
            if value.function is dropped.function or type(value.function) is type(dropped.function) is Call:
                self._dropped_calls, self._unclaimed = self._dropped_calls - 1, None

    binput = long_binput = put
    binget = long_binget = get

    def empty_list(self, _: None) -> None:
        self.stack.append([])

    def empty_dict(self, _: None) -> None:
        self.stack.append(Entries([]))

    def empty_set(self, _: None) -> None:
        self.stack.append(Members([], False))

    def list_(self, _: None) -> None:
        items = self._marked()
        self.stack.append(items)

    def dict_(self, _: None) -> None:
        items = self._marked()
        self.stack.append(Entries(_paired(items)))

    def frozenset_(self, _: None) -> None:
        items = self._marked()
        self.stack.append(self._nested(Members(items, True), items))

    def tuple_(self, _: None) -> None:
        self._push_tuple(self._marked())

    def tuple1(self, _: None) -> None:
        self._push_tuple(self._popped(1))

    def tuple2(self, _: None) -> None:
        self._push_tuple(self._popped(2))

    def tuple3(self, _: None) -> None:
        self._push_tuple(self._popped(3))

    def append(self, _: None) -> None:
        self._extend(self._popped(1))

    def appends(self, _: None) -> None:
        self._extend(self._marked())

    def _extend(self, items: list[Any]) -> None:
        target = self.stack[-1]
        _expect(target.items if type(target) is Call else target, list).extend(items)

    def setitem(self, _: None) -> None:
        self._update(self._popped(2))

    def setitems(self, _: None) -> None:
        self._update(self._marked())

    def _update(self, items: list[Any]) -> None:
        target = self.stack[-1]
        (target.entries if type(target) is Call else _expect(target, Entries).pairs).extend(_paired(items))

    def additems(self, _: None) -> None:
        items = self._marked()
        if _expect(self.stack[-1], Members).is_frozen:
            raise ValueError("it adds to a frozenset")
        self.stack[-1].items += items

    def build(self, _: None) -> None:
        state = self.stack.pop()
        _expect(self.stack[-1], Call).state = state

    def global_(self, names: tuple[str, str]) -> None:
        module, name = names
        if self._protocol < 3 and module not in sys.modules:  # These protocols use the names of Python 2.
            module, name = _compat_pickle.NAME_MAPPING.get(
                names, (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
            )
        self.stack.append(self._global(module, name))

    def stack_global(self, _: None) -> None:
        self.stack.append(self._global(*(_expect(each, str) for each in self._popped(2))))

    def _global(self, module: str, name: str) -> Global:
        if len(module) + len(name) > 1000:
            raise ValueError("a name is too long")
        return self._globals.setdefault((module, name), Global(module, name))

    def reduce(self, _: None) -> None:
        function, arguments = self._popped(2)
        made = self._called(function, _expect(arguments, tuple))
        self._unclaimed = made if type(made) is Call else None
        self.stack.append(made)

    def newobj(self, _: None) -> None:
        cls, arguments = self._popped(2)
        self.stack.append(self._new(cls, _expect(arguments, tuple)))

    def newobj_ex(self, _: None) -> None:
        cls, arguments, keywords = self._popped(3)
        self.stack.append(self._new(cls, _expect(arguments, tuple), _expect(keywords, Entries)))

    def inst(self, names: tuple[str, str]) -> None:
        self.global_(names)
        self.stack.insert(0, self.stack.pop())
        self.obj(None)

    def obj(self, _: None) -> None:
        """An instance of one of Python 2's old-style classes."""
        cls, *arguments = self._marked()
        self.stack.append(Call(cls, tuple(arguments)) if arguments else self._new(cls, ()))

    def _new(self, cls: Any, arguments: tuple[Any, ...], keywords: Entries | None = None) -> Call:
        self._budget.spend(_CALL_SIZE)
        call = Call(_expect(cls, Global), arguments, is_new=True)
        call.keywords = keywords
        return self._nested(call, [arguments]) if arguments else call

    def _called(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        """The older protocols spell as calls what the newer ones have opcodes for."""
        match function, arguments:
            case Global("_codecs.encode"), (str(text), "latin1" | "latin-1"):
                self._budget.spend(len(text))
                return text.encode("latin-1")
            case Global("builtins.bytes"), ():
                return b""
            case Global("builtins.set" | "builtins.frozenset"), (list(items),):
                self._budget.spend(len(items) * CONTAINER)
                members = Members(items.copy(), function.name == "frozenset")
                return self._nested(members, items) if members.is_frozen else members
            case Global("builtins.getattr"), (Global() as owner, str(name)):
                return self._global(owner.module, f"{owner.name}.{name}")
            case Global("copyreg._reconstructor"), (cls, Global(), base):
                call = self._new(cls, ())
                call.base = base
                return self._nested(call, [base]) if type(base) is tuple else call
            case Global("copyreg.__newobj__"), (cls, *rest):
                return self._new(cls, self._nested(tuple(rest), rest))
            case Call(
                Global("functools.partial"), state=(Global(new), (Global() as cls, *rest), Entries() as named, _)
            ), ():
                if new.endswith(".__new__") or (self._protocol < 4 and named.pairs):  # For `__getnewargs_ex__`.
                    return self._new(cls, self._nested(tuple(rest), rest), named)
        self._budget.spend(_CALL_SIZE)
        return Call(function, arguments)

    def persid(self, _: Any) -> None:
        raise _unsupported("persistent_id")

    def ext1(self, _: int) -> None:
        raise _unsupported("copyreg.add_extension")

    def next_buffer(self, _: None) -> None:
        raise _unsupported("out-of-band buffers")

    binpersid = persid
    ext2 = ext4 = ext1


def _expect(value: Any, cls: type) -> Any:
    if type(value) is not cls:
        raise ValueError("an opcode is given the wrong kind of value")
    return value


def _paired(items: list[Any]) -> list[tuple[Any, Any]]:
    if len(items) % 2:
        raise ValueError("a key has no value")
    return list(zip(items[::2], items[1::2], strict=True))


def _line(stream: io.BytesIO) -> bytes:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise ValueError("it ends too soon")
    return line[:-1]


def _old_text(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def _quoted(stream: io.BytesIO) -> str | bytes:
    line = _line(stream)
    if len(line) < 2 or line[0] != line[-1] or line[0] not in b"'\"":
        raise ValueError("a string has no quotation marks")
    return _old_text(codecs.escape_decode(line[1:-1])[0])


def _reader(opcode: pickletools.OpcodeInfo) -> Callable[[io.BytesIO], Any]:
    if opcode.arg is None:
        return lambda stream: _CONSTANTS.get(opcode.name)
    read: Callable[[io.BytesIO], Any] = opcode.arg.reader
    if opcode.name in ("GLOBAL", "INST"):
        return lambda stream: (_line(stream).decode(), _line(stream).decode())
    if opcode.name in _OLD_TEXT:
        return _quoted if opcode.name == "STRING" else lambda stream: _old_text(read(stream).encode("latin-1"))
    return read


def _runner(name: str) -> Callable[[_Machine, Any], object]:
    if name in (*_CONSTANTS, *_OLD_TEXT) or name.rstrip("1248") in (*_LITERALS, "SHORT_BINBYTES", "BYTEARRAY"):
        return lambda machine, value: machine.stack.append(value)
    return vars(_Machine).get(name.lower()) or vars(_Machine)[f"{name.lower()}_"]  # type: ignore[no-any-return]


_OPCODES = {
    opcode.code.encode("latin-1"): (_reader(opcode), _runner(opcode.name))
    for opcode in pickletools.opcodes
    if opcode.name != "STOP" and opcode.proto <= _HIGHEST_PROTOCOL
}
