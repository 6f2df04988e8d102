"""Making the ranks of a `shard` agree on the order before it, without talking to each other."""

from cachecore.data._iterators import Seeds, StageVariable
from cachecore.data._stages import checks
from cachecore.data._stages.iterables import FromIterable
from cachecore.data._stages.nesting import Nesting
from cachecore.data._stages.seeds import Seeded
from cachecore.data._stages.selecting import EvenShard, EvenStride, Shard, WholeRounds, shards_of
from cachecore.data._stages.stage import Stage, Values
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError


def shard_stage(
    input: Stage, num_shards: int, index: int, drop_remainder: bool, name: str | None
) -> Stage:
    """The kind of shard that the arguments ask for."""
    num_shards = checks.integer(num_shards, "num_shards", 1)
    index = checks.integer(index, "index", 0, num_shards - 1)
    is_even = checks.flag(drop_remainder, "drop_remainder")
    _settle_defaults(input)
    input = _counting_own_passes(input, (*shards_of(input), (num_shards, index)))
    if not is_even:
        return Shard(input, num_shards, index, name)
    if not input.indexing:
        return EvenShard(input, num_shards, index, name)
    # On the index path the length is sure, so nothing has to be fetched only to be counted.
    if input.cardinality >= 0:
        input = WholeRounds(input, num_shards)
    return EvenStride(input, num_shards, index, name)


def _settle_defaults(root: Stage) -> None:
    """In place, so that other Datasets from the same stages, such as a held-out part, agree too."""
    for number, stage in enumerate(in_order(root)):
        if isinstance(stage, FromIterable) and _has_no_order(stage.iterable):
            raise InvalidArgumentError("each process has its own order of a set: shard sorted(it)")
        for variable in vars(stage).values():
            if isinstance(variable, StageVariable) and not (
                type(variable) is Seeds and _is_spared(stage)
            ):
                variable.settle(number)


def _is_spared(stage: Stage) -> bool:
    """The seeds of such a stage seldom matter, and changing them would empty a full `cache`."""
    return isinstance(stage, Nesting) and stage.seeds.is_relied_on


def with_branches_apart(stage: Stage) -> Stage:
    """Inputs of one shape have got the same seeds from their shards. The later ones get others."""
    if later := [pair for source in stage.inputs[1:] for pair in _fixed_seeds(source).items()]:
        taken: dict[object, Seeds] = {}
        for seeds, shards in [*_fixed_seeds(stage.inputs[0]).items(), *later]:
            # Those of different shards may be the parts of one order.
            while taken.setdefault((shards, seeds.fixed), seeds) is not seeds:
                seeds.fix((seeds.fixed or 0) + 2**32)
    return stage


def _fixed_seeds(root: Stage) -> dict[Seeds, tuple[tuple[int, int], ...]]:
    """Each with the shards that follow it."""
    found: dict[Seeds, tuple[tuple[int, int], ...]] = {}
    for shard in in_order(root) if root.has_variables else ():
        for stage in in_order(shard) if shard.operation == "shard" else ():
            if (
                isinstance(stage, Seeded)
                and stage.seeds.fixed is not None
                and not _is_spared(stage)
            ):
                found[stage.seeds] = (*found.get(stage.seeds, ()), shards_of(shard)[-1])
    return found


def _has_no_order(iterable: object) -> bool:
    return isinstance(iterable, set | frozenset) and any(type(each) is not int for each in iterable)


def _counting_own_passes(root: Stage, shard: tuple[tuple[int, int], ...]) -> Stage:
    """The same with seeds that no other shard uses, as if it were in a process of its own.

    Otherwise reading two shards of one `shuffle` would make two passes, each in its own order.
    """
    seeded = [each for each in in_order(root) if isinstance(each, Seeded)]
    counting = {stage: stage.seeds for stage in seeded if stage.seeds.reshuffle is not False}
    if all(isinstance(stage, Nesting) for stage in counting):
        return root
    changes: dict[Stage, Values] = {
        stage: {"seeds": own}
        for stage, seeds in counting.items()
        if (own := _seeds_for(shard, seeds)) is not seeds
    }
    return root.changed(lambda stage: changes.get(stage, {}))


def _seeds_for(shard: object, seeds: Seeds) -> Seeds:
    """The first shard gets the very seeds, and each other a copy of them as they were then."""
    if seeds.shards is None:
        seeds.shards = shard, seeds.value[:2], {}
    first, (key, stream), copies = seeds.shards
    if shard == first:
        return seeds
    copy: Seeds = copies.setdefault(shard, Seeds(key, stream, seeds.reshuffle, seeds.first_pass))
    copy.family = seeds.family
    return copy
