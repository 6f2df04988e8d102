# Counting plain passes, so that the ranks of a `shard` agree on the order before it.
#
# Ranks can't see each other, and each takes its nth pass for epoch n. A look at the data on one of
# them would put it a pass ahead. So where a pipeline reshuffles before a shard:
#
# - Passes over the stages before the shard, and through a short `take` after it, count apart.
# - One pass between two epochs that is left at its first element doesn't count.
# - Any other that is left early counts, since jobs cut their epochs short too. If a later pass reads
#   more than twice as far, it was no epoch, and that later one is refused.
#
# Where the shuffle or the shard is inside a function, only reading shows it, and only the last
# rule applies. `_handoff/to_torch.py` has that rule for a DataLoader.

cdef enum:
    LONGEST_LOOK = 32  # of a `take`
    REMEMBERED_PASSES = 4  # of the shortest; more than one, since an open pass may still grow


@cython.final
@cython.internal
cdef class Tally:
    """How far one plain pass has got. Its Seeds keep it for the next pass of its kind."""

    cdef uint64_t given, limit
    cdef object total  # the pipeline's cardinality
    cdef bint is_open, has_ended
    cdef bint is_cut  # by a `take`, so that its end is not that of the shard
    cdef bint is_shared  # whether ranks have to agree on its order
    cdef bint follows_look
    cdef dict began, reached  # the passes of each Seeds, by serial; empty unless they count apart
    cdef list unfinished  # earlier passes, which have counted

    cdef bint is_epoch(self) except -1:
        return self.is_shared and not self.is_cut and (self.has_ended or self.given == self.total)

    cdef bint is_look(self) except -1:
        if not self.began or self.is_epoch():
            return False
        return not self.follows_look if self.given == 1 else not (self.given or self.is_open)

    cdef int follow(self, Tally last) except -1:
        is_look = last.is_look()
        self.follows_look |= is_look and (last.given or last.follows_look)
        earlier = dict.fromkeys([*self.unfinished, *last.unfinished, *([] if is_look else [last])])
        earlier = [each for each in earlier if not (<Tally>each).is_epoch()]
        self.unfinished = sorted(earlier, key=length_for_ranks)[:REMEMBERED_PASSES]
        return 0

    cdef int check_length(self) except -1:
        # For a shared pass that has gone beyond its `limit`, which starts at 0.
        lengths = [length_for_ranks(each) for each in self.unfinished if not is_epoch(each)]
        self.limit = 2 * min(lengths) if lengths else UINT64_MAX
        if self.given > self.limit:
            raise Halt(passes_out_of_step("make_iterator(epoch=n)"))
        return 0


cdef bint is_epoch(Tally tally) except -1:
    return tally.is_epoch()


def length_for_ranks(Tally tally not None):
    return tally.given if tally.is_shared else 0


cdef int start_tally(SeedLedger ledger, Saved resumed=None) except -1:
    # For a live ledger. That of a state has its own counts, which all the ranks go on from.
    cdef StageBase stage, root = ledger.origins.root
    cdef Tally last, tally
    cdef Seeds seeds
    if not root.has_variables:
        return 0
    tally = ledger.origins.tally = Tally.__new__(Tally)
    tally.began, tally.reached, tally.unfinished = {}, {}, []
    tally.total, tally.is_open, tally.is_shared = root.cardinality, True, root.shares_order
    cuts = [
        stage.cuts_at for stage in in_order(root)
        if stage.cuts_at is not None and stage.shares_order == root.shares_order
    ]
    kind, tally.is_cut = "sharded" if root.shares_order else "other", bool(cuts)
    if root.shares_order and cuts and min(cuts) <= LONGEST_LOOK:
        kind, tally.is_cut = min(cuts), False
    if resumed is not None:
        tally.follows_look, tally.has_ended = True, resumed.inputs[0] is None
        tally.given = 0 if tally.has_ended else (<Saved>resumed.inputs[0]).position
    for seeds in [each for each in root.variables() if type(each) is Seeds]:
        key, stream, passes = ledger.get(seeds)
        last, seeds.tallies[kind] = seeds.tallies.get(kind), tally
        if resumed is None and last is not None:
            tally.follow(last)
        if root.shares_order:
            if resumed is None:
                counts = {} if last is None else last.began if last.is_look() else last.reached
                passes = counts.get(seeds.serial, seeds.first_pass)
            ledger.origins.values[seeds] = key, stream, passes
            tally.began[seeds.serial] = tally.reached[seeds.serial] = passes
    return 0
