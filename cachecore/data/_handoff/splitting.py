"""Splitting one pipeline between processes that don't talk to each other.

A `shard` at the end would give each process its elements, but only after it had computed all the
others too. So the pipeline is taken apart into its order and its work. The order has the stages
that select and arrange, which every process runs in full, on elements that no function has seen
yet. The work is the functions, which a process applies after the `shard`, to its own elements:

    files.map(decode).shuffle(n).batch(b).repeat()
    files.shuffle(n).group(b).repeat()  .shard(...)  .map(decode the rows and stack them)

Any other stage may look at its elements, so it belongs to the order, with all that comes before
it. That costs time and never changes a result, which makes it the rule for unknown stages too.
"""

import asyncio
from collections.abc import Awaitable, Callable
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from cachecore import CapturedFunction
from cachecore.data._elements.generators import with_generator
from cachecore.data._failures import as_ending_pass
from cachecore.data._handoff.arrow import ArrowStream
from cachecore.data._handoff.sequence import ByIndex
from cachecore.data._iterators import (
    END_OF_SEQUENCE,
    ComparingShardReader,
    DatasetBase,
    Indexing,
    Iterator,
    PythonReader,
    map_leaves,
    snapshot,
)
from cachecore.data._stages.batching import Batch, CollatedBatch, MapAndBatch, Unbatch
from cachecore.data._stages.buffering import Prefetch, Shuffle
from cachecore.data._stages.combining import Concatenate, Enumerate, Zip
from cachecore.data._stages.filtering import Filter, IgnoreErrors
from cachecore.data._stages.iterables import FromIterable
from cachecore.data._stages.mapping import AsyncMap, Map, ParallelMap, Seeding
from cachecore.data._stages.options import WithOptions
from cachecore.data._stages.sampling import Choose, Sample
from cachecore.data._stages.selecting import (
    EvenShard,
    EvenStride,
    Repeat,
    Shard,
    Skip,
    Take,
    WholeRounds,
)
from cachecore.data._stages.sources import Range
from cachecore.data._stages.stage import PythonStage, Stage, Values
from cachecore.data._state.layout import in_order
from cachecore.errors import FailedPreconditionError, OutOfRangeError

# Stages go by their exact class, because a subclass may do something else.
_MAPS = (Map, ParallelMap, AsyncMap)
_ONE_FOR_ONE = (*_MAPS, Prefetch, Seeding, WithOptions)
_MIXING = (Concatenate, Choose, Sample)
_SHARDING = (Shard, EvenShard, EvenStride, WholeRounds)
_ARRANGING = (Shuffle, Repeat, Take, Skip, *_SHARDING, Enumerate, Zip, *_MIXING)
_BATCHING = (Batch, CollatedBatch, MapAndBatch)
_SEPARABLE = (*_ONE_FOR_ONE, *_ARRANGING, *_BATCHING)
_ELEMENTWISE = (*_MAPS, Filter, IgnoreErrors, Unbatch, Prefetch, WithOptions)
_MAX_DEPTH = 100  # Taking apart recurses, and pipelines may be deeper than Python allows that.
_MAX_STEPS = 100  # Those of all the inputs of a stage become one chain, whose depth is limited.
_WORKERS = "DataLoader workers"  # what messages call their shard


Compare: TypeAlias = Callable[[tuple[int, ...], int], None]


class _Step(NamedTuple):
    """A piece of the work: a function of one element, and the threads that the user gave it."""

    function: Callable[[Any], Any]
    workers: int = 0
    name: str | None = None
    is_awaited: bool = False

    def then(self, result: Any, finish: Callable[[Any], Any]) -> Any:
        """`finish` of what the function has returned, which may have to be awaited first."""
        return _awaited_first(result, finish) if self.is_awaited else finish(result)

    def on_item(self, at: int) -> "_Step":
        def call(items: Any) -> Any:
            return self.then(self.function(items[at]), lambda x: [*items[:at], x, *items[at + 1 :]])

        return self._replace(function=call)

    def on_tagged(self, tag: int) -> "_Step":
        def call(pair: Any) -> Any:
            if pair[0] == tag:
                return self.then(self.function(pair[1]), lambda result: (tag, result))
            return asyncio.sleep(0, pair) if self.is_awaited else pair

        return self._replace(function=call)

    def call_and_box(self, element: Any) -> Any:
        return self.then(self.function(element), lambda result: (result,))


async def _awaited_first(result: Awaitable[Any], finish: Callable[[Any], Any]) -> Any:
    return finish(await result)


class _ComparingShard(Shard):
    """Each process has run the order by itself, and this shows whether they got the same."""

    compiled_reader = ComparingShardReader
    index_role = Indexing.NONE
    operation = "shard"
    spans_machines = False  # The processes have copies of one Dataset, with all its seeds.

    def __init__(self, input: Stage, count: int, index: int, compare: Compare) -> None:
        self.define((input,), _WORKERS, first=index, gap=count - 1, compare=compare)


class _Positions(Range):
    """Those of a source's items, whose state is of the same data as that of the source."""

    operation = "range"
    source: ByIndex

    def __init__(self, source: ByIndex) -> None:
        self.define((), source.name, start=0, step=1, count=source.length, source=source)

    def content_fingerprint(self) -> int | None:
        return self.source.content_fingerprint()


def share_of(root: Stage, index: int, count: int, compare: Compare) -> Stage:
    """The pipeline of one among `count` processes, which together give the elements of `root`.

    `compare(key, digest)` has to raise if another of them has had another digest for that key.
    """
    if count == 1:
        return root
    if source := next(filter(_is_single_pass, in_order(root)), None):
        # Forked copies of a file or a socket would each get some of its bytes.
        raise FailedPreconditionError(
            f"{source.label} has a source that can be read only once, and {count} workers "
            "would each read it: use from_generator, or num_workers=0"
        )
    # Last stages that treat each element alone can follow the shard as they are.
    stage, tail = root, []
    while type(stage) in _ELEMENTWISE and not _must_precede_shard(stage):
        tail.append(stage)
        stage = stage.input
    order, work = _take_apart(stage, any(type(each) is IgnoreErrors for each in tail), 0)
    if order.indexing:  # No code of the user's has a part in it.
        stage = _applied(work, Shard(order, count, index, _WORKERS))
    else:
        stage = _applied(work, _ComparingShard(order, count, index, compare))
    for each in reversed(tail):
        changes = {"function": _never_ending(each)} if type(each) in _MAPS else {}
        stage = each.rebuilt(stage, **changes)
    return stage


def _is_single_pass(stage: Stage) -> bool:
    if isinstance(stage, FromIterable):
        return stage.is_single_pass
    return isinstance(stage, ArrowStream) and stage.single_pass


def _applied(work: list[_Step], stage: Stage) -> Stage:
    if not work:
        return stage
    # Between steps each element is in a tuple of one, so that `map` unpacks that and not its own.
    stage = _zipped(stage)
    for step in work:
        if step.workers:
            kind = AsyncMap if step.is_awaited else ParallelMap
            stage = kind(stage, step.call_and_box, step.workers, True, step.name)
        else:
            stage = Map(stage, step.call_and_box, step.name)
    return Map(stage, lambda element: element, None)


def _zipped(*stages: Stage) -> Stage:
    return Zip((), tuple(map(DatasetBase._from_stage, stages)), None)


def _must_precede_shard(stage: Stage) -> bool:
    return type(stage) in _MAPS and (type(stage.input) is Seeding or _is_captured(stage))


def _is_captured(stage: Stage) -> bool:
    return isinstance(vars(stage).get("function"), CapturedFunction)


def _take_apart(stage: Stage, drops_errors: bool, depth: int) -> tuple[Stage, list[_Step]]:
    """An order, and the steps that turn each of its elements into the one that `stage` gives.

    With `drops_errors`, a function that fails moves the later elements up, so no step may be put
    off until after a stage that goes by position.
    """
    kind, keywords = type(stage), vars(stage)
    if depth > _MAX_DEPTH or _is_captured(stage):
        return stage, []
    if isinstance(stage, ByIndex):
        return _Positions(stage), [_Step(stage.element_at, stage.workers)]
    if kind not in (_ONE_FOR_ONE if drops_errors else _SEPARABLE):
        return stage, []

    # An input beyond these gives choices or weights, which belong to the order.
    sources = stage.inputs[: keywords["count"]] if kind in (Choose, Sample) else stage.inputs
    parts = [_take_apart(source, drops_errors, depth + 1) for source in sources]
    order, work = parts[0]
    if kind in _MAPS:
        step = _Step(_mapping(stage), keywords.get("workers", 0), stage.name, kind is AsyncMap)
        return order, [*work, step]
    if kind not in (CollatedBatch, MapAndBatch) and not any(steps for _, steps in parts):
        return stage, []
    if kind is Zip or kind in _MIXING:
        return _joined(stage, parts)
    if kind is Seeding:
        return stage.rebuilt(order), [step.on_item(0) for step in work]
    if kind is Enumerate:
        return stage.rebuilt(order), [*(step.on_item(1) for step in work), _Step(tuple)]
    if kind in (Shuffle, EvenShard, Prefetch, *_BATCHING):
        # Elements now wait here that the first step used to get at once, before the next was made.
        if any(map(_may_reuse_any_object, in_order(order))):
            return stage, []
        if kind is EvenShard:  # It copies what it holds, and later stages may rely on that.
            work = [*work, _Step(snapshot)]
        elif any(map(_may_reuse_a_buffer, in_order(order))):
            order = _applied([_Step(snapshot)], order)
    if kind in _BATCHING:
        groups = _Group(order, keywords["batch_size"], keywords["drop_remainder"])
        return groups, [_Step(_batching(stage, work))]
    return stage.rebuilt(order), work


def _joined(stage: Stage, parts: list[tuple[Stage, list[_Step]]]) -> tuple[Stage, list[_Step]]:
    """`_take_apart` for a stage with several inputs, from the parts of those."""
    orders = [order for order, _ in parts]
    steps = [(place, step) for place, (_, work) in enumerate(parts) for step in work]
    has_threads = any(step.workers for _, step in steps)
    if len(steps) > _MAX_STEPS or (
        has_threads and any(map(_may_reuse_any_object, in_order(stage)))
    ):
        return stage, []
    work = []
    for place, step in steps:
        if step.workers:  # The elements of the other inputs now wait in its read-ahead too.
            work.append(_Step(snapshot))
        work.append(step.on_item(place) if type(stage) is Zip else step.on_tagged(place))
    if isinstance(stage, Zip):
        layout = stage.layout
        return _zipped(*orders), [*work, _Step(lambda items: map_leaves(items.__getitem__, layout))]
    tags = (Repeat(Range((tag, tag + 1), None), None, None) for tag in range(len(orders)))
    inputs = *map(_zipped, tags, orders), *stage.inputs[len(orders) :]
    return stage.rebuilt(*inputs), [*work, _Step(itemgetter(1))]


def _may_reuse_any_object(stage: Stage) -> bool:
    return type(stage) is FromIterable and type(stage.iterable) not in (list, tuple, range)


def _may_reuse_a_buffer(stage: Stage) -> bool:
    return stage.spec_is_read  # which says that a user's function makes its elements


def _never_ending(stage: Stage) -> Callable[..., Any]:
    """The stage's function, which may not end the stage: other processes would go on."""
    function = vars(stage)["function"]

    def refusal() -> Exception:
        message = f"OutOfRangeError cannot end {stage.label} in several workers: use take_while"
        return as_ending_pass(FailedPreconditionError(message))

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except OutOfRangeError as error:
            raise refusal() from error

    async def await_call(*arguments: Any) -> Any:
        try:
            return await function(*arguments)
        except OutOfRangeError as error:
            raise refusal() from error

    return await_call if type(stage) is AsyncMap else call


def _mapping(stage: Stage) -> Callable[[Any], Any]:
    function = _never_ending(stage)
    if type(stage.input) is Seeding:
        return lambda seeded: function(*with_generator(seeded))
    return lambda element: function(*element) if type(element) is tuple else function(element)


def _batching(stage: Stage, work: list[_Step]) -> Callable[[list[Any]], Any]:
    changes = {"function": _never_ending(stage)} if type(stage) is MapAndBatch else {}

    def make_batch(rows: list[Any]) -> Any:
        batches = stage.rebuilt(_applied(work, FromIterable(rows, None)), **changes)
        with Iterator(DatasetBase._from_stage(batches)) as iterator:
            return next(iterator)

    return make_batch


class _Group(PythonStage):
    """Lists of the rows that `batch` would stack."""

    operation = "group"
    decides_order = ("size", "drop_remainder")
    holds_values = False

    size: int
    drop_remainder: bool

    def __init__(self, input: Stage, size: int, drop_remainder: bool) -> None:
        self.define((input,), None, size=size, drop_remainder=drop_remainder)

    class Reader(PythonReader):
        def __init__(self, stage: "_Group") -> None:
            self.size = stage.size
            self.least = stage.size if stage.drop_remainder else 1
            self.rows: list[Any] = []  # There are some between two reads only after an error.

        def read(self) -> Any:
            while len(self.rows) < self.size and (row := self.read_input()) is not END_OF_SEQUENCE:
                self.rows.append(row)
            rows, self.rows = self.rows, []
            return rows if len(rows) >= self.least else END_OF_SEQUENCE

        def save(self) -> Values:
            return {"rows": snapshot(self.rows)} if self.rows else {}

        def restore(self, state: Values) -> None:
            self.rows = state.get("rows", [])
