# Finds all that is inside a value, without recursion. Containers may be of any subclass, hold one
# thing twice, or hold themselves. Of a subclass we believe its memory, not its methods.

cdef object deque = collections.deque, defaultdict = collections.defaultdict
cdef tuple CONTAINERS = (tuple, list, OrderedDict, dict, set, frozenset, deque, bytearray)

cdef enum Reach:
    BUILT_IN  # Those containers, their subclasses, and arrays of objects.
    COPIED    # Also containers that keep their items in attributes, and plain records.
    INSIDE    # Also what is inside the values that a rule copies.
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
    if rules.copy is not None and reach < INSIDE:
        return None
    if reach < KEYED and rules.is_tied is not None and rules.is_tied(value):
        return None
    if reach >= INSIDE and rules.cells is not None:
        return rules.cells(value)
    if reach >= COPIED and rules.fields is not None:
        members = rules.fields(value)
        if members is not None:
            return members
    base = container_base(value)
    if base is None:
        if is_object_array(value):
            return value.reshape(-1).tolist()
        if rules is NO_RULES or not opens_attributes(rules, reach):
            return None
        members = list(value.values()) if type(value) is types.MappingProxyType else []
    elif base is dict or base is OrderedDict:
        members = [*dict.keys(value), *dict.values(value)]
    else:
        members = [] if base is bytearray else list(base.__iter__(value))
    if plain_type(value) is not base or base is OrderedDict:
        members += attributes_of(value).values()
    return members


cdef bint opens_attributes(object rules, Reach reach) except -1:
    if reach >= COPIED and rules.is_wrapper:
        return True
    if reach >= INSIDE and rules.copy is not None and (rules.key is None or rules.is_instance):
        return True
    return reach == KEYED and not rules.is_immutable and (
        rules.key is not None or rules.registration != 0
    ) and not rules.is_handle


cdef bint is_keyed_by_content(object rules) except -1:
    if rules.registration != 0:
        return not rules.is_handle
    return rules.key is not None and not rules.is_instance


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
    cdef Py_ssize_t links  # As in Stored.
    cdef bint needs_frozen  # Only a seal on a result that `is_frozen` is trusted.
    cdef bint keeps_read_only  # Read-only lists, dicts and sets count as sealed.

    cdef int explore(self, list pending, Reach reach) except -1:
        # Opens these values, which it has found already, and all that they hold.
        cdef list members
        while pending:
            value = pending.pop()
            identity = id(value)
            if self.is_trusted(value, identity):
                self.sealed[identity] = value
                continue
            members = members_of(value, reach)
            if members is None:
                self.closed[identity] = value
                continue
            if reach >= INSIDE and rules_of(value).copy is not None:
                self.closed[identity] = value  # We look inside, but leave copying to the rule.
            else:
                self.closed.pop(identity, None)
            self.sealed.pop(identity, None)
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

    cdef bint is_trusted(self, object value, object identity) except -1:
        if self.keeps_read_only and plain_type(value) is not type(value):
            return True
        if self.distrusted is None or identity in self.distrusted:
            return False
        cdef Stored earlier = seal_of(identity)
        if earlier is None or self.needs_frozen and not earlier.is_frozen:
            return False
        self.links = max(self.links, earlier.links + 1)
        return True

    cdef Structure start(self, object root, Reach reach):
        if root is not self.left_out:
            self.values[id(root)], self.holders[id(root)] = root, []
            self.explore([root], reach)
        return self

    cdef set with_holders(self, list identities):
        # These, and all through which they can be reached. It uses up the list.
        cdef set found = set(identities)
        while identities:
            for holder in <list>self.holders[identities.pop()]:
                if holder not in found:
                    found.add(holder)
                    identities.append(holder)
        return found


cdef Structure new_structure(object left_out):
    cdef Structure structure = Structure.__new__(Structure)
    structure.values, structure.holders, structure.closed, structure.sealed = {}, {}, {}, {}
    structure.left_out = left_out
    return structure
