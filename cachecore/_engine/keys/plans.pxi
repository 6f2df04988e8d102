# How memoize keys the instances of a class. Working that out takes longer than a whole hit, so the
# answer is remembered under the class's version tag, which the interpreter never gives out twice
# and changes whenever the class or one of its bases is changed.

cdef enum Plan:
    GENERAL      # By its rules, or by what the engine knows.
    BY_IDENTITY  # It stands for itself, and is equal to nothing else.
    BY_HASH      # It stands for itself, with its own `hash` and `==`.
    BY_PLAIN_VALUE  # The same for a member of an enum that is an int or a str.
    BY_SLOTS        # A record that has nothing but slots.
    BY_FIELDS       # A record that has nothing but a `__dict__`.
    BY_ATTRIBUTES   # The same for an instance whose identity counts too.

cdef enum:
    KNOWN_PLANS = 512
    PLAN_BITS = 3

# Atomic. From the top, a word has a version tag, the epoch in which it was written, and a Plan.
cdef uint64_t known_plans[KNOWN_PLANS]
cdef uint32_t plan_epoch = 1 << PLAN_BITS
# These and their subclasses may be opened, or else have a hash of ours.
cdef tuple OPENED_TYPES = (
    tuple, list, dict, set, frozenset, bytes, bytearray, float, complex, slice, range
)
cdef object Enum = enum.Enum
cdef tuple HASHES_OF_AN_IDENTITY = (object.__hash__, Enum.__hash__)


def forget_plans():
    """Call it after the rules of any class have changed."""
    pf_add32(&plan_epoch, 1 << PLAN_BITS)


cdef inline Plan plan_of(object value) except? GENERAL:
    cdef uint32_t tag = py_type_version(value)
    cdef uint64_t label = <uint64_t>tag << 32 | pf_load32(&plan_epoch)
    cdef uint64_t* slot = &known_plans[tag % <uint32_t>KNOWN_PLANS]
    cdef uint64_t plan = pf_load64(slot) ^ label
    if not pf_likely(plan < 1 << PLAN_BITS):
        plan = find_plan(value)
        if tag != 0:  # A class has none until it is first used, or if it changes too often.
            pf_store64(slot, label | plan)
    return <Plan>plan


cdef Plan find_plan(object value) except? GENERAL:
    kind, rules = type(value), rules_of(value)
    if type(rules.key) is AttributeKey and (<AttributeKey>rules.key).is_outdated(value):
        rules_by_type_id.pop(id(kind), None)
        rules = rules_of(value)
    if rules is not NO_RULES:
        if type(rules.key) is AttributeKey and rules.registration == 0:
            return (<AttributeKey>rules.key).plan_for(value)
        return GENERAL
    # From Python 3.13 on, the members of a large enum use up its version tags, so this is asked on
    # every call.
    if PyType_IsSubtype(<PyTypeObject*>kind, <PyTypeObject*>Enum):
        if py_compares_like(value, object):
            return BY_IDENTITY
        if py_compares_like(value, int) or py_compares_like(value, str):
            return BY_PLAIN_VALUE
        if isinstance(value, (int, str)):
            return BY_HASH
    if kind is OwnEquality or kind is Identity:
        return GENERAL
    if issubclass(kind, OPENED_TYPES) or changes_unseen(value):
        return GENERAL
    if numpy_in_use() and (np_is_dtype(value) or np_is_array(value) or np_is_scalar(value)):
        return GENERAL
    if kind.__eq__ is object.__eq__ and any([kind.__hash__ is it for it in HASHES_OF_AN_IDENTITY]):
        return BY_IDENTITY
    return BY_HASH


cdef bint changes_unseen(object value) except -1:
    return (
        PyIter_Check(value)
        or isinstance(value, DICT_VIEWS)
        or PyObject_CheckBuffer(value) and not isinstance(value, bytes)
        or py_type_defines(value, "__array__")
        or py_type_defines(value, "__array_interface__")
        or py_type_defines(value, "__dlpack__")
    )
