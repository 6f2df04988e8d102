"""Fitting a state to the pipeline that loads it: on another rank, or some elements further on.

Ranks that have taken equally many elements from an even shard have all used up the same rounds of
its input. So their states differ only in the shard's own fields, which this rewrites. An error
after the shard uses up a round on one rank alone, whose later states say nothing of the others.

Threads add outcomes that are to be skipped (see `resuming.pxi`). Each stage that may follow the
shard takes a fixed number of elements for one of its own, so those counts can be passed down to the
shard, and no function is called for them. What threads had read ahead is held before the shard, for
all the ranks: see `journal.pxi`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import xxhash

from cachecore.data._state.layout import (
    another_pipeline,
    check_pipeline,
    describe,
    in_order,
    stored_pipeline,
)
from cachecore.data._state.values import pack, unpack

_MAPS = ("map", "random_map")
_IN_PROPORTION = (*_MAPS, "batch", "padded_batch", "map_and_batch", "prefetch", "with_options")
_RULE = "A state loads on another rank or world only"


class _Link(NamedTuple):
    """One of the last stages, and its arguments in the state."""

    stage: Any
    arguments: dict[str, Any]


class _Move(NamedTuple):
    """From the shard of a state to that of a pipeline."""

    shard: Any
    ours: list[Any]  # their descriptions
    theirs: list[Any]

    @property
    def before(self) -> tuple[int, int]:
        return self._world_and_rank(self.theirs)

    @property
    def after(self) -> tuple[int, int]:
        return self._world_and_rank(self.ours)

    def _world_and_rank(self, description: list[Any]) -> tuple[int, int]:
        arguments = self.shard.as_written(_unpacked(description[2]))
        return arguments["num_shards"], arguments["index"]

    def refused(self, condition: str) -> Exception:
        return another_pipeline(self.shard, self.ours, self.theirs, f". {_RULE} {condition}")


def _unpacked(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: unpack(value) for name, value in arguments.items()}


def has_even_shard(root: Any) -> bool:
    return any(stage.operation == "shard" and stage.is_even for stage in in_order(root))


def fit_state(saved: Any, root: Any) -> None:
    """Changes the `Saved` tree of an iterator so that `root` can load it, or raises."""
    stages, ours, theirs = in_order(root), describe(root), stored_pipeline(saved)
    tail = []
    for stage, description in zip(reversed(stages), reversed(theirs), strict=False):
        if stage.operation not in _IN_PROPORTION:
            break
        tail.append(_Link(stage, _unpacked(description[2])))
    moves = [
        _Move(stage, here, there)
        for stage, here, there in zip(stages, ours, theirs, strict=False)
        if here[:2] == there[:2] and here[0] == "shard" and here != there
    ]
    if moves:
        _check_stages(moves[0], saved, stages, len(tail))
        saved.pipeline = _as_moved(moves[0], ours, theirs, len(tail))
    check_pipeline(saved, root)
    if count := saved.fields.get("skip"):  # from `layout.advanced`
        # The last of them may be a short batch, so that one has to be made.
        _skip_input(*_pass_down(saved, tail, count - 1)[:2])
        _skip_input(saved, 1)
    if moves:
        _move(moves[0], saved, tail)


def _check_stages(move: _Move, saved: Any, stages: list[Any], followers: int) -> None:
    if not move.shard.is_even or move.ours[2].keys() != move.theirs[2].keys():
        raise move.refused("if both shards have drop_remainder=True")
    later = stages[stages.index(move.shard) + 1 :]
    if len(later) != followers:
        # A DataLoader's workers have one, amid stages that the user never wrote.
        shards = [it for it in later if it.operation == "shard" and move.shard in in_order(it)]
        label = (shards or later[: len(later) - followers])[-1].label
        raise move.refused(
            "if nothing but map, random_map, batch and prefetch follows the shard, and here "
            f"{label} does"
        )
    for place in saved.fields.get("as_ready", ()):
        if stages[place] in later and stages[place].operation in _MAPS:
            label = stages[place].label
            raise move.refused(f"if the order is kept, and {label} had deterministic=False")


def _as_moved(move: _Move, ours: list[Any], theirs: list[Any], followers: int) -> list[Any]:
    """The state's stages, with ours for what may differ between ranks."""
    (world, _), place = move.before, len(ours) - followers - 1
    may_differ = ("seed", "batch_size") if world != move.after[0] else ("seed",)
    moved = [*theirs[:place], ours[place]]
    rounds = move.shard.whole_rounds
    if rounds is not None and theirs[place - 1][2] == {"count": pack(rounds.count_for(world))}:
        moved[place - 1] = [*theirs[place - 1][:2], ours[place - 1][2]]
    for here, (operation, inputs, there) in zip(
        ours[place + 1 :], theirs[place + 1 :], strict=False
    ):
        kept = {name: value for name, value in there.items() if name not in may_differ}
        own = {name: value for name, value in here[2].items() if name in may_differ}
        moved.append([operation, inputs, {**kept, **own}])
    return moved + theirs[len(moved) :]


def _is_wrapper(node: Any) -> bool:
    return "indices" in node.fields or ("skip" in node.fields and not node.fields["owed"])


def _holds_values(node: Any) -> bool:
    fields = node.fields.get("own", node.fields)
    return any(fields.get(name) for name in ("held", "owed", "rows", "error"))


def _readers(tail: list[_Link]) -> Iterator[tuple[Any, int]]:
    """The stage of each reader that a state shows, and how many elements it takes for one."""
    for stage, arguments in tail:
        yield stage, arguments.get("batch_size", 1)
        if stage.operation == "map_and_batch":
            yield from [(stage, 1)] * 2  # its map, and what gives each element its row


def _beneath_wrappers(parent: Any, count: int) -> tuple[Any, int]:
    while (node := parent.inputs[0]) is not None and _is_wrapper(node):
        node.position += count
        if "skip" in node.fields:
            count, node.fields["skip"] = count + node.fields["skip"], 0
        parent = node
    return parent, count


def _pass_down(parent: Any, tail: list[_Link], count: int) -> tuple[Any, int, Any]:
    """Counts that many more outcomes as given, and takes along all that were to be skipped.

    Returns the reader whose input has to skip them, their number there, and the stage that kept
    them from going further, if any.
    """
    for stage, size in _readers(tail):
        parent, count = _beneath_wrappers(parent, count)
        if (node := parent.inputs[0]) is None:
            break
        if _holds_values(node):
            return parent, count, stage
        node.position += count
        if "row" in node.fields:  # It only says where in a buffer the next one goes.
            node.fields["row"] = 0
        parent, count = node, count * size
    return *_beneath_wrappers(parent, count), None


def _skip_input(parent: Any, count: int) -> None:
    if count and (node := parent.inputs[0]) is not None:
        wrapper = parent.inputs[0] = type(node)()
        wrapper.position, wrapper.inputs = node.position + count, [node]
        wrapper.fields = {"skip": count, "owed": []}


def _move(move: _Move, saved: Any, tail: list[_Link]) -> None:
    parent, rounds, holder = _pass_down(saved, tail, 0)
    _reseed(move, saved, tail)
    had_own_error = saved.fields.pop("had_own_error", False)
    if (node := parent.inputs[0]) is None:
        return
    (world, rank), (new_world, new_rank) = move.before, move.after
    # How many of its input's next elements some rank has given. Within a round it is negative.
    given = -1
    if holder is None and "own" in node.fields:
        given = -node.fields["own"]["seen"]
    elif holder is None and "to_skip" in node.fields:
        given = node.fields["to_skip"] - rank
    if given < 0:
        raise move.refused(
            f"if it holds no elements that are one rank's, and {(holder or move.shard).label} did. "
            "That is so just after an error or Ctrl-C, and when what threads have read ahead for "
            "all ranks is beyond Options.autotune.ram_budget or can't be copied"
        )
    if had_own_error and world > 1:
        raise move.refused(
            f"if its rank has kept step with the others, and rank {rank} had had an error of its "
            "own. Load an earlier state, or on each rank its own, and have the functions "
            "after the shard return a stand-in for a bad element"
        )
    given += rounds * world
    node.position += rounds
    if "own" in node.fields:
        node.fields["own"]["seen"] = -given
        return
    node.fields["to_skip"] = given + new_rank
    take = node.inputs[0] if move.shard.whole_rounds is not None else None
    if take is not None and take.inputs[0] is not None:
        count = move.shard.whole_rounds.count_for(new_world, take.position + given)
        take.fields["remaining"] = count - take.position


def _reseed(move: _Move, saved: Any, tail: list[_Link]) -> None:
    """Ranks whose `random_map` drew apart must not all go on with the seeds of one."""
    nodes = [saved]
    while nodes[-1] is not None and nodes[-1].inputs:
        nodes.append(nodes[-1].inputs[0])
    links = [link for link in tail if "seeds" in vars(link.stage)]
    seeded = (node for node in nodes if node is not None and node.fields.get("seeds"))
    for number, (stage, arguments) in enumerate(links, 1):
        node = next(seeded, None)
        if stage.seeds.seed is not None and stage.seeds.seed == arguments.get("seed"):
            continue
        if node is not None:
            digest = xxhash.xxh3_128_intdigest(repr((node.fields["seeds"], move.after)).encode())
            node.fields["seeds"] = divmod(digest, 2**64)
        # For later passes. The variables of the last stages are the last of the pipeline.
        place = len(saved.variables[0]) - number
        for each in nodes:
            if each is not None and each.variables and place < len(values := each.variables[0]):
                values[place] = (*stage.seeds.value[:2], values[place][2])
