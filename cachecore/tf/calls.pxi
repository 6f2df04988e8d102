# Calling the program's functions. Stored pickles of Datasets name the `def`s here.
#
# A `seeded` element has been through two of `random_map`'s Seeding stages, and so is
# `[[element, seeds], seeds]`. No generator is made of those until a random op asks for one.

# Outside a pipeline's function None, and in one that gets no seeds (). Otherwise a list of the
# two sets of seeds, which `_draws.py` reads.
CURRENT_SEEDS = contextvars.ContextVar("cachecore.tf.seeds", default=None)

cdef object SEEDS = CURRENT_SEEDS


cdef object call_with_seeds(function, tuple arguments, seeds):
    token = PyContextVar_Set(SEEDS, seeds)
    try:
        return function(*arguments)
    except (AttributeError, TypeError) as error:
        explain_misuse(error)
        raise
    finally:
        PyContextVar_Reset(SEEDS, token)


def call(dataset_class, function, *arguments):
    """What the function returns for these arguments. It can draw no random numbers."""
    return call_with_seeds(function, for_program(arguments, dataset_class, 0), ())


def convert_call(dataset_class, function, *arguments):
    """`call`, with the result converted."""
    return for_stages(call(dataset_class, function, *arguments), None, 0)


cpdef call_seeded(dataset_class, function, seeded):
    """What the function returns for the element."""
    (element, fixed), own = seeded
    element = for_program(element, dataset_class, 0)
    arguments = element if type(element) is tuple else (element,)
    return call_with_seeds(function, arguments, [fixed, own])


def map_seeded(dataset_class, function, seeded):
    """`call_seeded`, with the result converted. A list stands for a tuple."""
    result = call_seeded(dataset_class, function, seeded)
    return for_stages(tuple(result) if type(result) is list else result, None, 0)


def scan_seeded(dataset_class, function, state, seeded):
    """The new state and the output, converted."""
    (element, fixed), own = seeded
    arguments = for_program((state, element), dataset_class, 0)
    result = call_with_seeds(function, arguments, [fixed, own])
    return for_stages(tuple(result) if type(result) is list else result, None, 0)


def without_seeds(seeded):
    """The element."""
    return seeded[0][0]
