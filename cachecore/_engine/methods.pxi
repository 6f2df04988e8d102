# Speeds up calls to a facade class's hot methods.
#
# The interpreter calls a C method directly, but only on an instance of the very class that the
# method belongs to, and a facade is a subclass. So each facade gets the same C function as a method
# of its own. A user's subclass of the facade pays for that with a slower call.

import inspect

cdef list method_texts = []  # A method's definition points into these for as long as we are loaded.


def adopt_methods(*names):
    """A class decorator that makes these inherited Cython methods the class's own."""
    return functools.partial(_adopt_methods, names)


def _adopt_methods(names, facade):
    for name in names:
        inherited = getattr(facade, name)
        if type(inherited) is not type(adopt_methods):
            raise TypeError(f"{name} is not a method of the core")
        signature = str(inspect.signature(inherited)).replace("(self", "($self", 1)
        text = f"{name}{signature}\n--\n\n{inherited.__doc__}".encode()
        method_texts.append(text)
        setattr(facade, name, py_new_method(facade, inherited, text))
    return facade
