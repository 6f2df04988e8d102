# What differs between the passes of one Dataset, or between processes: seeds above all.
#
# A stage keeps such a thing in a StageVariable, and readers reach it only through their SeedLedger.
# Plain `iter()` reads and writes the variable's own value. With an epoch, an iterator has private
# values. Threads that read ahead work on a copy, whose changes reach the consumer's ledger only
# with the elements. So no value depends on how far a thread has got.

cdef uint64_t variables_made = 0


cdef class StageVariable:
    """A value that a stage chose by itself, and that a state therefore has to bring along."""

    cdef object own  # immutable, and replaced within the critical section
    cdef uint64_t serial

    def __cinit__(self):
        global variables_made
        with cython.critical_section(StageVariable):
            variables_made += 1
            self.serial = variables_made

    def __init__(self, value=None):
        self.own = value

    @property
    def value(self):
        with cython.critical_section(self):
            return self.own

    cpdef settle(self, uint64_t number):
        """Takes a value that is the same in every process. `number` sets it apart from others."""
        self.assign(SHARDED_CYCLE_LENGTH)

    @cython.final
    cdef int assign(self, value) except -1:
        with cython.critical_section(self):
            self.own, value = value, self.own
        return 0

    cdef object first(self):
        # The value in a Dataset that was never iterated.
        return self.value

    cdef object later_of(self, ours, theirs):
        # Which of a consumer's value and its thread's is to stand.
        return theirs if ours is None else ours

    cdef bint accepts(self, value) except -1:
        # Whether a value from a state can be this variable's. It may stay for all later passes.
        # The only plain StageVariable is a default `cycle_length`.
        return type(value) is int and 0 < value <= MAX_CYCLE_LENGTH


@cython.final
cdef class Seeds(StageVariable):
    """The seeds of one stage, and the count of its passes. A pickle goes on from the same pass."""

    cdef readonly object reshuffle  # None is True, where version 0.1 had False for a default
    cdef readonly bint is_settled  # whether the key is not random
    cdef readonly bint is_relied_on  # whether an order was given that has to stay the same
    # See `_stages/sharding.py`:
    cdef public object shards
    cdef public uint64_t family  # its `serial`, or for a shard's copy that of the original
    # See `passes.pxi`:
    cdef readonly uint64_t first_pass
    cdef dict counts  # a PassCount for each kind of pass

    def __init__(self, uint64_t key, uint64_t stream, reshuffle, uint64_t passes=0):
        self.own, self.family = (key, stream, passes), self.serial
        self.first_pass, self.counts = passes, {}
        self.reshuffle = None if reshuffle is None else bool(reshuffle)
        self.is_settled = key == GRAPH_SEED or key == SHARD_SEED

    cpdef settle(self, uint64_t number):
        if not self.is_settled:
            self.fix(number)

    @property
    def fixed(self):
        """The number that a `shard` has made it go by, or None."""
        key, stream, _ = self.value
        return stream if key == SHARD_SEED else None

    cpdef fix(self, uint64_t number):
        if self.is_relied_on:
            raise as_ending_pass(FailedPreconditionError(
                "the ranks of a shard have to agree on the order before it, and an unseeded stage "
                "there has already given an order of its own that must stay: give that stage a seed"
            ))
        self.assign((SHARD_SEED, number, 0))
        self.counts.clear()
        self.is_settled, self.first_pass = True, 0

    @property
    def next_pass(self):
        """From which a pickle goes on. Before a `shard`, only epochs count."""
        if (count := self.counts.get(SHARDED)) is not None:
            return (<PassCount>count).next_pass(self)
        return self.value[2] if self.shards is None else self.first_pass

    @property
    def seed(self):
        """What is left of the user's seed, or None if there was none."""
        key, stream, _ = self.value
        return stream if key == GRAPH_SEED else None

    cdef object first(self):
        return (*self.value[:2], 0)

    cdef object later_of(self, ours, theirs):
        return theirs if theirs[2] > ours[2] else ours

    cdef bint accepts(self, value) except -1:
        if type(value) is not tuple or len(value) != 3:
            return False
        if not all([type(each) is int and 0 <= each < 2**64 for each in value]):
            return False
        return (value[1] if value[0] == GRAPH_SEED else None) == self.seed

    cdef tuple count_pass(self):
        # Returns the value from before. Other iterators may be counting too.
        while True:
            before = self.value
            after = before[0], before[1], before[2] + 1
            with cython.critical_section(self):
                if self.own is before:
                    self.own = after
                    return before


# With this for a key, a seed gives the order that it gives in tf.data when no global seed is set.
GRAPH_SEED = 87654321

# What takes the place of a random key and of the number of processors, before a `shard`.
cdef object SHARD_SEED = 12345678
cdef object SHARDED_CYCLE_LENGTH = 8


@cython.final
@cython.internal
cdef class SeedOrigins:
    """What all the ledgers of an iterator start from.

    A function may return a Dataset that was built before the pass and is no part of the pipeline.
    A state can name the Variables of such a one only by when they were made, counted from the
    pipeline's own.
    """

    cdef bint is_live  # whether values are the Variables' own
    cdef StageBase root
    cdef Tally tally  # None unless it is live and has Variables
    cdef uint64_t began
    cdef dict values  # of each StageVariable, as the iterator first saw it
    cdef dict names  # of the Variables from outside
    cdef dict loaded  # by name, from a state
    cdef bint began_in_version_1  # so that the pass goes on with the defaults of that version
    cdef dict fills  # by CacheStorage, the lists that are being filled for it, by their ids
    cdef bint shares_inner_order  # as a stage's `shares_order`, by what inner datasets have shown

    cdef void note_shared_order(self) noexcept:
        self.shares_inner_order = True
        if self.tally is not None:
            self.tally.is_shared = True

    cdef object value_of(self, StageVariable variable):
        if variable in self.values:
            return self.values[variable]
        value = variable.value if self.is_live else variable.first()
        return self.values.setdefault(variable, value)

    cdef int meet(self, StageVariable variable) except -1:
        # Names a StageVariable of an inner dataset that is older than the pass.
        if variable in self.names or variable in self.root.variables():
            return 0
        anchor = max([(<StageVariable>each).serial for each in self.root.variables()], default=0)
        name = <object>variable.serial - anchor
        if name in self.loaded:
            if not variable.accepts(self.loaded[name]):
                message = "the state is of a program that built its Datasets in another order"
                raise as_ending_pass(InvalidArgumentError(message))
            self.values[variable] = self.loaded[name]
            if self.is_live:
                variable.assign(self.loaded[name])
        self.names[variable] = name
        return 0


@cython.final
@cython.internal
cdef class SeedLedger:
    """The values of Variables for some readers. One thread at a time uses it."""

    cdef dict values  # by variable or by name; replaced and never changed, so it may be handed on
    cdef SeedLedger outer  # has the other values, unless this one is detached
    cdef SeedOrigins origins
    cdef uint64_t epoch
    cdef uint64_t head_start  # passes to leave out of the Seeds from outside
    cdef bint is_detached
    cdef bint is_for_threads  # it will be detached when they start
    cdef bint writes_through  # to the Variables' own values
    cdef bint is_unrepeatable  # reading the pass again might give other elements
    cdef bint forbids_replay  # so might reading on again from a state
    cdef bint wants_mark  # the same, but only of what was just read; see feed.pxi
    cdef bint keeps_order, peeks  # see FirstPassReader
    cdef bint is_sharded  # other machines read the same, and have to get the same
    cdef uint64_t changes  # how often `put` has changed `values`

    cdef SeedLedger nested(self):
        cdef SeedLedger ledger = SeedLedger.__new__(SeedLedger)
        ledger.values, ledger.outer, ledger.origins = NO_VALUES, self, self.origins
        ledger.epoch, ledger.keeps_order, ledger.peeks = self.epoch, self.keeps_order, self.peeks
        ledger.is_sharded = self.is_sharded
        return ledger

    cdef object epoch_for_sources(self):
        return None if self.origins.is_live or self.origins.began_in_version_1 else self.epoch

    cdef SeedLedger holder(self, StageVariable variable):
        while not self.is_detached and variable not in self.values:
            self = self.outer
        return self

    cdef bint shares_value(self, StageVariable variable) except -1:
        # Whether it goes by the variable's own value, which other iterators change too.
        if not self.writes_through or self.outer is not None:
            return False
        tally = self.origins.tally
        return tally is None or not tally.reached or variable.serial not in tally.reached

    cdef object get(self, StageVariable variable):
        self = self.holder(variable)
        if self.shares_value(variable):
            return variable.value
        if variable in self.values:
            return self.values[variable]
        name = self.origins.names.get(variable)
        return self.values[name] if name in self.values else self.origins.value_of(variable)

    cdef int put(self, StageVariable variable, value) except -1:
        self = self.holder(variable)
        if self.writes_through and self.outer is None and not self.shares_value(variable):
            self.origins.tally.reached[variable.serial] = value[2]
        elif self.writes_through:
            if self.outer is None:
                self.origins.value_of(variable)
            variable.assign(value)
        self.values = {**self.values, variable: value}
        self.changes += 1
        return 0

    cdef uint64_t count_changes(self) noexcept:
        return self.changes if self.is_detached else self.changes + self.outer.count_changes()

    cdef tuple next_seeds(self, Seeds seeds):
        # The two seeds of a new pass.
        cdef SeedLedger holder = self.holder(seeds)
        cdef uint64_t key, stream, passes
        if not seeds.reshuffle and (seeds.reshuffle is False or self.origins.began_in_version_1):
            seeds.is_relied_on |= not self.peeks and seeds.reshuffle is False
            return holder.get(seeds)[:2]
        if holder.shares_value(seeds):
            self.origins.value_of(seeds)
            key, stream, passes = seeds.count_pass()
            holder.values = {**holder.values, seeds: (key, stream, passes + 1)}
        else:
            key, stream, passes = holder.get(seeds)
            holder.put(seeds, (key, stream, passes + 1))
        if self.epoch:
            key, stream = derived_seeds(key, stream, self.epoch)
        passes += holder.head_start
        return philox(key, stream, 2 * passes), philox(key, stream, 2 * passes + 1)

    cdef void forbid_replay(self, bint also_from_state=True) noexcept:
        while self is not None:
            self.is_unrepeatable = True
            if also_from_state:
                self.forbids_replay = True
            self = self.outer

    # Threads

    cdef void ask_for_mark(self) noexcept:
        while self is not None:
            self.wants_mark = True
            self = None if self.is_detached and self.is_for_threads else self.outer

    cdef dict flattened(self):
        return self.values if self.is_detached else {**self.outer.flattened(), **self.values}

    cdef int detach(self, variables) except -1:
        # From here on another thread may have this ledger, for readers with these Variables.
        if not self.is_detached:
            values = {variable: self.get(variable) for variable in variables}
            self.values = {**self.flattened(), **values}
            self.is_detached = True
        return 0

    cdef int catch_up(self, dict values) except -1:
        for variable, theirs in values.items():
            if isinstance(variable, StageVariable):
                ours = self.get(variable)
                if (<StageVariable>variable).later_of(ours, theirs) is not ours:
                    self.put(variable, theirs)
        return 0

    cdef int catch_up_by_name(self, list named) except -1:
        cdef SeedLedger shared = self.holder(None)
        met = {name: variable for variable, name in self.origins.names.copy().items()}
        self.catch_up({met[name]: value for name, value in named if name in met})
        unmet = {name: value for name, value in named if name not in met}
        shared.values = {**shared.values, **unmet}
        if shared.outer is None:
            self.origins.loaded.update(unmet)
        return 0

    # Inner datasets

    cdef bint is_private(self, StageVariable variable) except -1:
        # Whether a function made it during the pass, for the inner dataset that is being opened.
        return variable.serial > self.origins.began and variable not in self.holder(variable).values

    cdef int settle_for_shard(self, StageVariable variable) except -1:
        # Private Seeds are derived from those of the stage whose function made them.
        if variable not in self.origins.values and variable not in self.origins.root.variables():
            if type(variable) is not Seeds or not self.is_private(variable):
                variable.settle(0)
        return 0

    cdef SeedLedger enter(self, StageBase stage, tuple seeds, uint64_t number):
        # The ledger for inner dataset `number` of a pass with these seeds.
        cdef SeedLedger inner = self.nested()
        cdef StageVariable variable
        inner.values, inner.writes_through = {}, self.origins.is_live
        is_shared = stage.shares_order or (self.is_sharded and stage.reshuffles)
        for variable in stage.variables():
            if is_shared and type(variable) is Seeds:
                if variable.seed is None or not self.is_private(variable):
                    self.origins.note_shared_order()
            if self.is_sharded and not self.origins.began_in_version_1:
                self.settle_for_shard(variable)
            if type(variable) is StageVariable or not self.is_private(variable):
                # Another process may not come by the same value, unless a state names it.
                self.forbid_replay(type(variable) is StageVariable)
            if not self.is_private(variable):
                if variable.serial <= self.origins.began:
                    self.origins.meet(variable)
                continue
            if type(variable) is Seeds and not (<Seeds>variable).is_settled:
                # Its own are random, and the function will make others when it is called again.
                key, stream = derived_seeds(seeds[0], seeds[1], number)
                variable.assign((*derived_seeds(key, stream, len(inner.values)), variable.value[2]))
                (<Seeds>variable).is_settled = True
            inner.values[variable] = variable.value if inner.writes_through else variable.first()
        return inner

    # States

    cdef list save(self, StageBase stage):
        # The values for the stage's Variables in order, and pairs of a name and a value.
        if not stage.has_variables:
            return None
        named = {}
        if self.origins.names or self.origins.loaded:
            values = self.flattened()
            named = {key: value for key, value in values.items() if type(key) is int}
            for variable, name in self.origins.names.copy().items():
                if variable in values:
                    named[name] = values[variable]
                elif name not in named:
                    named[name] = self.origins.value_of(variable)
        return [[self.get(variable) for variable in stage.variables()], list(named.items())]

    cdef int restore(self, StageBase stage, list saved) except -1:
        # A value goes to the inner dataset that owns it, or else to the nearest thread's ledger.
        cdef SeedLedger holder, shared = self
        values = dict(zip(stage.variables(), saved[0], strict=True))
        while not (shared.is_detached or shared.is_for_threads):
            shared = shared.outer
        named = dict(saved[1])
        for variable, name in self.origins.names.items():
            if name in named:
                values.setdefault(variable, named[name])
        shared.values = {**shared.values, **named}
        for variable, value in values.items():
            if not (<StageVariable>variable).accepts(value):
                raise damaged(stage.label)
            holder = self
            while holder is not shared and variable not in holder.values:
                holder = holder.outer
            holder.values = {**holder.values, variable: value}
        return 0

    cdef int go_live(self) except -1:
        # Makes the Dataset's own count of passes go on from this ledger's.
        self.origins.is_live = self.writes_through = True
        for variable, value in self.values.items():
            if isinstance(variable, StageVariable):
                (<StageVariable>variable).assign(value)
        return 0


cdef dict NO_VALUES = {}


cdef SeedLedger new_ledger(StageBase root, uint64_t epoch):
    cdef SeedLedger ledger = SeedLedger.__new__(SeedLedger)
    cdef SeedOrigins origins = SeedOrigins.__new__(SeedOrigins)
    origins.root, origins.began = root, variables_made
    origins.values, origins.names, origins.fills, origins.loaded = {}, {}, {}, {}
    ledger.values, ledger.origins, ledger.epoch = NO_VALUES, origins, epoch
    ledger.is_detached = True
    return ledger
