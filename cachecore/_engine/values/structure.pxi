# Finds all that is inside a value, without recursion. Containers may be of any subclass, hold one
# thing twice, or hold themselves. Of a subclass we believe its memory, not its methods.

cdef object deque = collections.deque, defaultdict = collections.defaultdict
cdef tuple CONTAINERS = (tuple, list, OrderedDict, dict, set, frozenset, deque, bytearray)

cdef enum Reach:
    BUILT_IN  # Those containers, their subclasses, and arrays of objects.
    WRAPPERS  # Also containers that keep their items in attributes, such as UserDict.
    RECORDS   # Also dataclasses, pydantic models, and what a user has registered a copy for.
    KEYED     # Also all else that is keyed by a content that may change.


cdef object container_base(object value):
    # The built-in container that the value is one of, or None.
    kind = type(value)
    if kind is tuple or kind is list or kind is dict:
        return kind
    if issubclass(kind, CONTAINERS) and not isinstance(value, enum.Enum):
        for base in CONTAINERS:
            if issubclass(kind, base):
                return base
    return None


cdef list members_of(object value, Reach reach):
    # What the value holds, or None if it is not to be opened.
    cdef list members
    rules = rules_of(value)
    if rules.copy is not None and reach < RECORDS:
        return None
    if reach >= RECORDS and rules.cells is not None:
        return rules.cells(value)
    base = container_base(value)
    if base is None:
        if is_object_array(value):
            return value.reshape(-1).tolist()
        if rules is NO_RULES or not opens_attributes(rules, reach):
            return None
        members = list(value.values()) if type(value) is types.MappingProxyType else []
    elif base is dict or base is OrderedDict:
        members = list(dict.keys(value)) + list(dict.values(value))
    else:
        members = [] if base is bytearray else list(base.__iter__(value))
    if type(value) is not base:
        members += attributes_of(value).values()
    return members


cdef bint opens_attributes(object rules, Reach reach) except -1:
    if reach >= WRAPPERS and rules.is_wrapper:
        return True
    if reach >= RECORDS and (rules.is_record or rules.copy is not None and rules.key is None):
        return True
    return reach == KEYED and not rules.is_immutable and (
        rules.key is not None or rules.registration != 0
    )


@cython.final
@cython.internal
cdef class Structure:
    cdef dict values    # By id, all that was found but atoms.
    cdef dict holders   # By id, a list of the ids of the values that hold it.
    cdef dict closed    # By id, those of `values` that we can't make anew from their members.
    cdef dict sealed    # By id, those that need not be: earlier results.
    cdef object left_out
    cdef dict distrusted   # By id, values to open although they are sealed. None stands for all.
    cdef Py_ssize_t size   # How many members were looked at, atoms included.
    cdef Py_ssize_t links  # As in Sealed.

    cdef int explore(self, list pending, Reach reach) except -1:
        # Opens these values, which it has found already, and all that they hold.
        cdef list members
        cdef Sealed sealed
        while pending:
            value = pending.pop()
            identity = id(value)
            members = members_of(value, reach)
            if members is None:
                self.closed[identity] = value
                continue
            if reach >= RECORDS and rules_of(value).copy is not None:
                self.closed[identity] = value  # We look inside, but leave copying to the rule.
            else:
                self.closed.pop(identity, None)
            self.sealed.pop(identity, None)
            sealed = None if self.distrusted is None else seal_of(identity)
            if sealed is not None and identity not in self.distrusted:
                self.sealed[identity] = value
                self.links = max(self.links, sealed.links + 1)
                continue
            self.size += len(members)
            for member in members:
                if is_atom(member) or member is self.left_out:
                    continue
                member_id = id(member)
                if member_id in self.values:
                    (<list>self.holders[member_id]).append(identity)
                else:
                    self.values[member_id], self.holders[member_id] = member, [identity]
                    pending.append(member)
        return 0

    cdef set with_holders(self, list identities):
        # These, and all through which they can be reached. It uses up the list.
        cdef set found = set(identities)
        while identities:
            for holder in <list>self.holders[identities.pop()]:
                if holder not in found:
                    found.add(holder)
                    identities.append(holder)
        return found


cdef Structure structure_of(object root, Reach reach, object left_out, bint trusts_seals=False):
    cdef Structure structure = Structure.__new__(Structure)
    structure.values, structure.holders, structure.closed, structure.sealed = {}, {}, {}, {}
    structure.left_out = left_out
    structure.distrusted = {id(root): root} if trusts_seals else None
    if root is not left_out:
        structure.values[id(root)], structure.holders[id(root)] = root, []
        structure.explore([root], reach)
    return structure
