"""What a function's bytecode does with its variables, in the same terms on every Python."""

import bisect
import dis
import enum
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

ANY_ITEM: tuple[()] = ()
# The way from a variable to a value: names of attributes, `(key,)` for an item, or ANY_ITEM.
Path = tuple[Any, ...]

_SKIPPED = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PUSH_NULL")
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_EXITS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_OPPOSITES = {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE"}


class Step(NamedTuple):
    name: str
    value: Any  # For a jump, the offset of its target.
    offset: int
    effect: int  # On the depth of the stack.
    jumps: bool = False


class Access(enum.Enum):
    READ = enum.auto()
    TEST = enum.auto()  # A read that asks whether the value is None, empty or missing.
    ASSIGN = enum.auto()
    INCREMENT = enum.auto()


class Use(NamedTuple):
    variable: str
    is_global: bool
    path: Path
    access: Access


def steps_of(code: types.CodeType) -> list[Step]:
    """Its instructions, without what depends on the layout of the source."""
    steps, nulls = [], 0
    for it in dis.get_instructions(code):
        name, value, jumps = _SYNONYMS.get(it.opname, it.opname), it.argval, it.opcode in _JUMPS
        nulls += name == "PUSH_NULL"
        if name in _PAIRS:
            for half, variable in zip(_PAIRS[name], value, strict=True):
                steps.append(Step(half, variable, it.offset, 1 if half == "LOAD_FAST" else -1))
        elif name not in _SKIPPED:
            if it.opcode in dis.hasconst:
                value = code.co_consts[it.arg or 0]
            elif name == "BINARY_OP":
                name, value = ("BINARY_SUBSCR", None) if it.argrepr == "[]" else (name, it.argrepr)
            elif not (jumps or type(value) is str):
                value = it.arg
            effect = dis.stack_effect(it.opcode, it.arg, jump=False) + nulls
            steps.append(Step(name, value, it.offset, effect, jumps))
            nulls = 0
    return steps


def flow_of(code: types.CodeType, steps: list[Step]) -> Iterator[tuple[int, str, list[int], int]]:
    """The steps in an order of their own, since the compiler's jumps depend on line breaks.

    For each: its position, its name, the numbers of those that may follow, and its handler's depth.
    """
    offsets = [step.offset for step in steps]
    handlers = {
        at: (bisect.bisect_left(offsets, entry.target), entry.depth)
        for entry in getattr(dis.Bytecode(code), "exception_entries", ())
        for at in range(*(bisect.bisect_left(offsets, it) for it in (entry.start, entry.end)))
    }
    order, numbers = [0], {0: 0}

    def number_of(at: int) -> int:
        passed = set()
        while steps[at].name in _GOTOS and at not in passed:
            passed.add(at)
            at = bisect.bisect_left(offsets, steps[at].value)
        if at not in numbers:
            numbers[at] = len(order)
            order.append(at)
        return numbers[at]

    for at in order:  # It grows meanwhile.
        step = steps[at]
        following = [] if step.name in _EXITS + _GOTOS or at + 1 == len(steps) else [at + 1]
        following += [bisect.bisect_left(offsets, step.value)] if step.jumps else []
        name = step.name.replace("_FORWARD", "").replace("_BACKWARD", "")
        if name in _OPPOSITES:
            name, following = _OPPOSITES[name], following[::-1]
        *handler, depth = handlers.get(at, (-1,))
        yield at, name, [number_of(it) for it in (*following, *handler)], depth


def uses_in(code: types.CodeType) -> Iterator[Use]:
    """Each use of a variable, but for those in the code that is defined inside it."""
    steps = [*steps_of(code), *[Step("END", None, -1, 0, True)] * 3]
    cells = (*code.co_cellvars, *code.co_freevars)
    for position, (name, variable, *_) in enumerate(steps):
        if name in ("STORE_GLOBAL", "STORE_DEREF"):
            yield Use(variable, name == "STORE_GLOBAL", (), Access.ASSIGN)
        elif name in _GLOBAL_LOADS + _LOCAL_LOADS:
            # Loading a cell itself, for a closure, is no use of what is in it.
            is_cell = name == "LOAD_FAST" and variable in cells
            if not is_cell and steps[position + 1].name != "LOAD_SUPER_ATTR":
                yield Use(variable, name in _GLOBAL_LOADS, *_follow(steps, position))


def _follow(steps: list[Step], start: int) -> tuple[Path, Access]:
    path: Path = ()
    at = start + 1
    while True:
        step = steps[at]
        if step.name == "LOAD_ATTR":
            path, at = (*path, step.value), at + 1
        elif step.name in ("STORE_ATTR", "DELETE_ATTR"):
            return (*path, step.value), Access.ASSIGN
        elif step[:2] == ("COPY", 1) and steps[at + 1].name == "LOAD_ATTR":
            return (*path, steps[at + 1].value), Access.INCREMENT
        elif step.name == "CONTAINS_OP":
            return (*path, ANY_ITEM), Access.TEST
        elif _asks_if_empty(steps[at : at + 3]):
            return path, Access.TEST
        elif (end := _end_of_operand(steps, at)) is None:
            return path, Access.READ
        else:
            is_constant = end == at + 1 and step.name == "LOAD_CONST"
            item = (step.value,) if is_constant and type(step.value) in (str, int) else ANY_ITEM
            if steps[end].name == "BINARY_SUBSCR":
                path, at = (*path, item), end + 1
            elif steps[end].name == "BINARY_OP":
                stored = steps[start].name.replace("LOAD", "STORE"), steps[start].value
                is_stored_back = not path and steps[end + 1][:2] == stored
                return path, Access.INCREMENT if is_stored_back else Access.READ
            else:
                is_read_too = steps[end].name == "COPY"
                return (*path, item), Access.INCREMENT if is_read_too else Access.ASSIGN


def _asks_if_empty(steps: list[Step]) -> bool:
    first, second = steps[:2]
    if first[:2] == ("COPY", 1) and len(steps) > 2:  # `value or ...`, from Python 3.12 on.
        return _asks_if_empty(steps[1:])
    jump = (second if first.name == "TO_BOOL" else first).name
    is_none = first[:2] == ("LOAD_CONST", None) and second.name == "IS_OP"
    return is_none or ("JUMP" in jump and jump.endswith(("_NONE", "_TRUE", "_TRUE_OR_POP")))


def _end_of_operand(steps: list[Step], start: int) -> int | None:
    """The step that takes the value on the stack together with one more, which begins here."""
    depth = 0
    if not steps[start].name.startswith("LOAD_"):
        return None
    for at in range(start, len(steps)):
        step = steps[at]
        if depth == 1 and (
            step.name in ("BINARY_SUBSCR", "STORE_SUBSCR", "BINARY_OP") or step[:2] == ("COPY", 2)
        ):
            return at
        depth += step.effect
        # After a SWAP that reaches it, as in `low < x < high`, the value is no longer below.
        if depth <= 0 or step.jumps or (step.name == "SWAP" and step.value > depth):
            break
    return None
