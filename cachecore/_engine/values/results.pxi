# Turns what a memoized function returned into what is stored: something that no caller can change
# by writing to its own result or arguments.

cdef enum:
    MOST_COPIED_ITEMS = 1000  # Beyond so many, lists, dicts and sets are shared read-only.
    # But for a tree of arrays, such as a model's parameters: JAX takes a subclass for a leaf.
    MOST_COPIED_TREE_ITEMS = 20_000
    MOST_CHECKED_ARRAYS = 100
    MOST_SEARCHED_ATTRIBUTES = 100

# These work only once, or look into something that may change. So do iterators.
cdef tuple UNSHAREABLE = (types.CoroutineType, types.AsyncGeneratorType, memoryview, *DICT_VIEWS)


cdef str why_unshareable(object value):
    # The rest of a sentence about the value, or None if it can be stored.
    rules = rules_of(value)
    if PyIter_Check(value) or issubclass(type(value), UNSHAREABLE):
        return "works only once, or looks into something that may change"
    if is_uncopyable_array(value) and rules.copy is None:
        return "we can't copy"
    return None if rules.unstorable is None else rules.unstorable(value)


cdef Unstored unstored_for(object value, str reason):
    return Unstored(f"its result is or holds a {type(value).__name__} that {reason}")


cdef object protected(object result, list arguments, object instance, Copying copying,
                      bint copies):
    # What to store, or an Unstored. With `copies`, it shares nothing that we can copy with what the
    # function returned. Otherwise only arrays, and parts of the arguments, are copied.
    if copying != SHARE and is_flat(result):
        return protected_flat(result, copying)
    cdef Protection protection = Protection.__new__(Protection)
    return protection.run(result, arguments, instance, copying, copies)


cdef bint is_flat(object result) except -1:
    # Whether it is a plain container of atoms, as the commonest and the largest results are.
    kind = type(result)
    if not (kind is dict or kind is list or kind is tuple or kind is set):
        return False
    for member in result:
        if not is_atom(member):
            return False
    if kind is dict:
        for member in (<dict>result).values():
            if not is_atom(member):
                return False
    return True


cdef object protected_flat(object result, Copying copying):
    cdef Stored stored
    cdef Py_ssize_t items = len(result)
    kind = type(result)
    if kind is tuple:
        if items < WORTH_SEALING:
            return result
        stored, items = new_stored(result, None), 0
    elif copying == WRITABLE or items <= MOST_COPIED_ITEMS:
        twin = result.copy()
        return new_stored(twin, built_in_recipe(twin, (), ()))
    else:
        stored = new_stored(empty_read_only(kind), None)
        (list.extend if kind is list else kind.update)(stored.result, result)
    stored.is_frozen, stored.items = True, items
    seal(stored, 0)
    return stored


@cython.final
@cython.internal
cdef class Protection:
    # The steps of `protected`, for one result.
    cdef Structure structure
    cdef list replaced  # The ids of the values to copy.
    cdef set frozen     # Of those among them that become read-only.
    cdef list borrowed  # Parts of the arguments that stay inside objects which we can't copy.

    cdef object run(self, object result, list arguments, object instance, Copying copying,
                    bint copies):
        cdef Reach reach = COPIED if copies else BUILT_IN
        cdef Exposure exposure = None
        cdef Structure structure = new_structure(instance)
        if copying != WRITABLE:
            structure.distrusted, structure.needs_frozen = {id(result): result}, copies
        self.structure = structure.start(result, reach)
        if arguments and self.may_be_exposed(copies):
            exposure = exposure_of(arguments, instance)
            if structure.distrusted is not None:
                structure.distrusted.update(exposure.values)
                structure.explore(list(structure.sealed.values()), reach)
        cdef list leaves = list(structure.closed.values())
        for value in leaves:
            if (reason := why_unshareable(value)) is not None:
                return unstored_for(value, reason)
        cdef list held = held_by_shared(leaves, instance)
        for value in held:
            if (ask := rules_of(value).unstorable_inside) and (reason := ask(value)) is not None:
                return unstored_for(value, reason)
        self.frozen = {
            identity for identity, value in structure.values.items()
            if is_array(value) and identity not in structure.sealed
            and not (copies and rules_of(value).copy is not None)
        }
        cdef list arrays = list(self.frozen)
        self.replaced = writable_values(structure, False) if copies else []
        cdef Py_ssize_t items = self.freeze_large_parts() if copying == SAFE else 0
        cdef bint lends = copying == WRITABLE or copying == SAFE and not self.frozen.issuperset(
            self.replaced
        )
        self.replaced += arrays
        if exposure is not None and exposure.values:
            if (culprit := self.part_from(exposure, result)) is not ABSENT:
                return unstored_for(culprit, "is part of an argument, and that we can't copy")
        cdef dict twins = make_twins(structure, self.replaced, self.frozen)
        result = twin_of(result, twins)
        cdef Stored stored = new_stored(
            result, plan_copies(result, instance, copying) if lends else None
        )
        stored.borrows_model = bool(self.borrowed) and any(
            [is_model(value) for value in exposure.found.values()]
        )
        self.set_conditions(stored, [twin_of(value, twins) for value in leaves], held, copying)
        if stored.recipe is not None:
            return stored
        if stored.checks is None and stored.in_mode is None:
            if structure.links > 0 or structure.size >= WORTH_SEALING:
                stored.is_frozen, stored.items = copying == SAFE, items
                seal(stored, structure.links)
                return stored
            if stored.arrays is None and is_plainly_usable(result) or (
                stored.arrays is not None and stored.arrays[0] is result
            ):
                return result
        return stored

    cdef bint may_be_exposed(self, bint copies) except -1:
        # Saves going through the arguments for the commonest results, which are copied in any case.
        for identity, value in self.structure.values.items():
            if type(value) is tuple or is_array(value):
                continue
            if identity not in self.structure.closed:
                if not copies:
                    return True
            elif not (copies and rules_of(value).copy is not None or is_plain_value(value)):
                return True
        return False

    cdef Py_ssize_t freeze_large_parts(self) except -1:
        # Each largest part that has nothing writable in it but plain lists, dicts and sets becomes
        # read-only if it is large. Returns how many items those have in all.
        cdef Structure structure = self.structure
        cdef Py_ssize_t items, total = 0
        cdef set inside
        if structure.size <= MOST_COPIED_ITEMS and not structure.sealed:
            return 0
        cdef set writable = structure.with_holders([
            identity for identity in self.replaced if not can_freeze(structure.values[identity])
        ])
        root = next(iter(structure.values))
        for identity, holders in structure.holders.items():
            if identity in writable or identity in structure.closed:
                continue
            if identity == root or not writable.isdisjoint(holders):
                inside = set()
                items = self.count_items(structure.values[identity], inside)
                if items > MOST_COPIED_ITEMS:
                    self.frozen |= inside
                    total += items
        return total

    cdef Py_ssize_t count_items(self, object top, set inside) except -1:
        # Adds the ids of the lists, dicts and sets in it to `inside`. A tree of arrays that is
        # small enough to copy counts for nothing.
        cdef bint has_arrays = False
        cdef list pending = [top]
        cdef set seen = {id(top)}
        cdef Stored earlier
        cdef Py_ssize_t items = 0
        while pending:
            value = pending.pop()
            if id(value) in self.structure.sealed:
                earlier = seal_of(id(value))
                items += 0 if earlier is None else earlier.items
            elif id(value) in self.structure.closed:
                has_arrays |= py_type_defines(value, "__dlpack__")
            elif id(value) in self.structure.values:
                if can_freeze(value):
                    inside.add(id(value))
                    items += len(value)
                for member in members_of(value, COPIED):
                    if not is_atom(member) and id(member) not in seen:
                        seen.add(id(member))
                        pending.append(member)
        return 0 if has_arrays and len(inside) > 1 and items <= MOST_COPIED_TREE_ITEMS else items

    cdef object part_from(self, Exposure exposure, object result):
        # Has all copied that an argument reaches. Returns ABSENT, or a part for which that fails.
        cdef Structure structure = self.structure
        cdef list opaque = []
        cdef set copied = set(self.replaced)
        structure.distrusted = {id(result): result} | exposure.values
        shared = [value for identity, value in structure.closed.items() if identity not in copied]
        structure.explore(shared, INSIDE)
        for identity, value in structure.values.items():
            if identity in copied or identity in structure.sealed:
                continue
            is_opaque = identity in structure.closed and not can_be_copied(value)
            if exposure.reaches(value):
                if is_opaque:
                    return value
                self.replaced.append(identity)
            elif is_opaque and identity not in exposure.found and not is_plain_value(value):
                opaque.append(value)
        self.borrowed = exposure.borrowed_by(opaque) if opaque else None
        return ABSENT

    cdef int set_conditions(self, Stored stored, list leaves, list held,
                            Copying copying) except -1:
        cdef list arrays = [], checks = []
        for value in leaves + held:
            if stored.in_mode is None and rules_of(value).in_mode is not None:
                stored.in_mode = rules_of(value).in_mode(value)
        for value in leaves:
            rules = rules_of(value)
            if rules.is_alive is not None:
                checks.append(functools.partial(rules.is_alive, value))
            if copying != WRITABLE and is_array(value) and np_is_plain_array(value):
                if np_mirrors_base(value):
                    arrays.append(value)
        if self.borrowed:
            checks.append(functools.partial(_is_unchanged, self.borrowed, held_hash(self.borrowed)))
        stored.arrays = arrays if 0 < len(arrays) <= MOST_CHECKED_ARRAYS else None
        stored.checks = checks or None
        stored.has_conditions = bool(stored.arrays or checks) or stored.in_mode is not None
        return 0


cdef list held_by_shared(list leaves, object instance):
    # What the objects that callers will share have near the surface, as a distribution has its
    # tensors. Nothing for one that is or has a model, which is meant to be used in any mode.
    cdef list held = [], level, found
    for leaf in leaves[:MOST_SEARCHED_ATTRIBUTES]:
        if type_of(<PyObject*>leaf).tp_dictoffset == 0 or can_be_copied(leaf):
            continue
        found, level = [leaf], [leaf]
        for _ in range(3):
            level = [
                member for value in level for member in surface_of(value)
                if not is_atom(member) and member is not instance
            ][:MOST_SEARCHED_ATTRIBUTES]
            found += level
        if not any([is_model(value) for value in found]):
            held += found[1:]
    return held


cdef list surface_of(object value):
    if issubclass(type(value), SHARED_BY_ALL) or can_be_copied(value) or is_model(value):
        return []
    base = container_base(value)
    if base is None:
        return list(attributes_of(value).values())[:MOST_SEARCHED_ATTRIBUTES]
    items = dict.values(value) if isinstance(value, dict) else base.__iter__(value)
    return list(itertools.islice(items, MOST_SEARCHED_ATTRIBUTES))


def _is_unchanged(values, hash_before):
    return held_hash(values) == hash_before


cdef inline bint can_freeze(object value) noexcept:
    kind = plain_type(value)
    return kind is list or kind is dict or kind is set


cdef bint is_plain_value(object value) except -1:
    # Whether it is a date, a path, a member of an enum or the like, which holds nothing of a
    # user's.
    rules = rules_of(value)
    if rules is not NO_RULES:
        return rules.is_immutable and rules.unshare is None and not rules.has_members
    return isinstance(value, (type, Enum)) or plan_of(value) == BY_HASH and not callable(value)


cdef bint can_be_copied(object value) except -1:
    rules = rules_of(value)
    return rules.copy is not None or rules.unshare is not None or is_array(value)


cdef object add_weight(object stored, list key_parts, object instance, type cache_class,
                       int64_t* weight):
    # Adds what an entry keeps alive to `weight`, and returns what to store, which it may seal.
    # The instance owns the cache, so it doesn't count.
    cdef dict ours = {id(part): 0 for part in (instance, *MARKERS)}
    cdef tuple left_out = (*SHARED_BY_ALL, cache_class)
    cdef Tally tally = new_tally(ours, True), of_key
    result = result_of(stored)
    tally.add([result], left_out)
    of_key = new_tally(tally.sizes)
    of_key.add([part for part in key_parts if id(part) not in ours], left_out)
    weight[0] = min(weight[0] + tally.total + of_key.total, MAX_WEIGHT)
    if stored is result and (tally.links > 0 or len(tally.sizes) >= WORTH_SEALING):
        if not is_array(result):
            stored = new_stored(result, None)
            seal(stored, tally.links)
    if tally.links >= LINKS_OF_A_CHAIN and type(stored) is Stored:
        if (<Stored>stored).tallies is not None:
            (<Stored>stored).tallies.append(tally)
    return stored
