# Counting plain passes, so that the ranks of a `shard` agree on the order before it.
#
# Ranks can't see each other, and each takes its nth pass for epoch n. A look at the data on one of
# them would put it a pass ahead. So where a pipeline reshuffles before a shard:
#
# - Passes over the stages before the shard, and through a short `take` after it, count apart.
# - A few passes between two epochs that are left at their first element don't count.
# - Any other that is left early counts, since jobs cut their epochs short too. If a later pass
#   reads to the end, or over twice as far, it was no epoch, and that later one is refused.
#
# Where the shuffle or the shard is inside a function, only reading shows it, and only the last
# rule applies. `_handoff/to_torch.py` has that rule for a DataLoader.

LONGEST_LOOK = 32  # of a `take`

cdef enum:
    LOOKS_IN_A_ROW = 3  # Later ones count, so that a loop of them gets new elements.
    REMEMBERED_PASSES = 4  # of the shortest; more than one, since an open pass may still grow


@cython.final
@cython.internal
cdef class Tally:
    """How far one plain pass has got."""

    cdef uint64_t given
    cdef object total  # the pipeline's cardinality
    cdef bint is_open, has_ended
    cdef bint is_cut  # by a `take` or the like, so that its end is not that of the shard
    cdef bint is_shared  # whether ranks have to agree on its order
    cdef dict reached  # the next pass of each Seeds, by serial; empty unless they count apart

    cdef bint is_epoch(self) except -1:
        return self.is_shared and not self.is_cut and (self.has_ended or self.given == self.total)

    cdef uint64_t limit_after(self, list earlier, bint is_at_end) except? 0:
        # For a shared pass: how many elements it may give before it has to ask again.
        lengths = [_length_for_ranks(each) for each in earlier if not (<Tally>each).is_epoch()]
        if not lengths:
            return UINT64_MAX
        limit = 2 * min(lengths)
        if not self.is_cut and self.total >= 0:  # A reader that knows the length may miss the end.
            limit = min(limit, max(self.total - 2, 0))
        if self.given > limit or (is_at_end and not self.is_cut):
            raise Halt(passes_out_of_step("make_iterator(epoch=n)"))
        return limit


def _length_for_ranks(Tally tally not None):
    return tally.given if tally.is_shared else 0


@cython.final
@cython.internal
cdef class PassCount:
    """What a Seeds remembers of its plain passes of one kind. It is replaced, and never changed."""

    cdef Tally last, counted  # the second is the last before that which has counted, or None
    cdef list unfinished  # those before `last` that have counted, and were no epochs
    cdef int looks  # between `counted` and `last`
    cdef list open_looks  # those of them that may yet turn out to be an epoch at its first step

    cdef bint ends_in_look(self) except -1:
        # Whatever the length of the shard, which may be another on the next rank.
        if not self.last.reached or self.last.has_ended:
            return False
        if self.last.given == 1:
            return self.looks < LOOKS_IN_A_ROW
        return self.last.given == 0 and not self.last.is_open

    cdef Tally last_counted(self):
        cdef Tally look
        if not self.ends_in_look():
            return self.last
        for look in self.open_looks or ():
            if look.given > 1 or look.has_ended:
                return look
        return self.counted

    cdef PassCount followed_by(self, Tally tally):
        cdef PassCount count = PassCount.__new__(PassCount)
        count.last, count.counted, count.unfinished = tally, self.counted, self.unfinished or []
        if self.last is None:
            return count
        cdef Tally counted = self.last_counted()
        if counted is self.counted and self.ends_in_look():
            looks = *(self.open_looks or ()), self.last
            count.open_looks = [each for each in looks if (<Tally>each).is_open]
            count.looks = self.looks + self.last.given
            return count
        earlier = [each for each in (*self.unfinished, counted) if not (<Tally>each).is_epoch()]
        count.unfinished = sorted(earlier, key=_length_for_ranks)[:REMEMBERED_PASSES]
        count.counted, count.looks = counted, self.looks if counted.given == 1 else 0
        return count

    cdef object next_pass(self, Seeds seeds):
        return pass_after(self.last_counted(), seeds)

    cdef bint is_rewound_by(self, Tally resumed, Seeds seeds) except -1:
        # Whether a state leads to a place in the last pass, which may then still end as a look.
        return self.last is not None and bool(resumed.reached) and (
            pass_after(self.counted, seeds) <= pass_after(resumed, seeds)
            <= pass_after(self.last, seeds)
        )


cdef object pass_after(Tally tally, Seeds seeds):
    return seeds.first_pass if tally is None else tally.reached[seeds.serial]


cdef PassCount NO_PASSES = PassCount()
cdef str SHARDED = "sharded"  # The other kinds of passes are None, and the counts of short takes.


cdef list start_tally(SeedLedger ledger, Saved resumed=None):
    # For a live ledger. Returns the unfinished passes before this one. A state has counts of its
    # own, which all the ranks go on from.
    cdef StageBase stage, root = ledger.origins.root
    cdef PassCount before, count
    cdef Tally tally
    cdef Seeds seeds
    cdef list unfinished = []
    if not root.has_variables:
        return unfinished
    tally = ledger.origins.tally = Tally.__new__(Tally)
    tally.total, tally.is_open, tally.is_shared = root.cardinality, True, root.shares_order
    cuts = [
        stage.cuts_at for stage in in_order(root)
        if stage.shares_order == root.shares_order and stage.cuts_at is not None
    ]
    kind, tally.is_cut = SHARDED if root.shares_order else None, bool(cuts)
    if root.shares_order and cuts and min(cuts) <= LONGEST_LOOK:
        kind, tally.is_cut = min(cuts), False
    if resumed is not None:
        tally.has_ended = resumed.inputs[0] is None
        tally.given = 0 if tally.has_ended else (<Saved>resumed.inputs[0]).position
    every, reached = [each for each in root.variables() if type(each) is Seeds], {}
    befores = [(<Seeds>each).counts.get(kind, NO_PASSES) for each in every]
    for seeds, before in zip(every if root.shares_order else (), befores):
        key, stream, passes = ledger.get(seeds)
        if resumed is None:
            passes = seeds.first_pass if before is NO_PASSES else before.next_pass(seeds)
        ledger.origins.values[seeds], reached[seeds.serial] = (key, stream, passes), passes
    tally.reached = reached  # Only now may another thread find it.
    for seeds, before in zip(every, befores):
        count = before.followed_by(tally) if resumed is None else NO_PASSES.followed_by(tally)
        if resumed is not None and before.is_rewound_by(tally, seeds):
            count.counted, count.open_looks = before.counted, before.open_looks
        elif resumed is not None:
            count.counted = tally
        seeds.counts[kind] = count
        unfinished += count.unfinished
    return unfinished
