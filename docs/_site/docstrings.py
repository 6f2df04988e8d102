"""A Griffe extension for what the reference can't read straight from the sources and stubs."""

import ast
import re

import griffe

MATH = "cachecore.tf.math"
DTYPE = re.compile(r"_?((U?INT|FLOAT)\d+)")  # a private constant, as a default
TYPE = re.compile(r"(?<=\w : ).*?(?=, default|$)", re.MULTILINE)


class Cachecore(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        for name, overloads in list(cls.overloads.items()):
            # Griffe leaves out a stub's method that has only overloads.
            if overloads and name not in cls.members:
                cls.set_member(name, _widest(overloads))
        if constructor := _constructor(cls):
            cls.set_member("__init__", griffe.Function("__init__", parameters=constructor))
        _name_constants(cls)

    def on_attribute_instance(self, *, node, attr, **_):
        call = getattr(node, "value", None)
        if attr.parent.path == MATH and isinstance(call, ast.Call) and attr.name[0] != "_":
            factory = attr.parent.members[ast.unparse(call.func)]
            attr.parent.set_member(attr.name, _made_by(factory, attr, call.args[-1]))

    def on_module_members(self, *, mod, **_):
        if (
            mod.path == "cachecore.tf"
        ):  # What it takes from tf.math and cachecore.data stands there.
            for name, member in list(mod.members.items()):
                if member.is_alias and member.target_path.startswith(
                    (f"{MATH}.", "cachecore.data.")
                ):
                    mod.del_member(name)

    def on_function(self, *, func, **_):
        for parameter in func.parameters:
            if dtype := DTYPE.fullmatch(str(parameter.default)):
                parameter.default = dtype[1].lower()

    def on_object(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = TYPE.sub(_plain_type, obj.docstring.value)


def _plain_type(found):
    """Griffe reads `a, b or c` as a tuple, and the first of `{"a", "b"}` as the default."""
    text = found[0].removesuffix(", optional").strip("{}")
    return text if ", or " in text else text.replace(", ", " or ")


def _widest(overloads):
    """The last overload, with the defaults of the first."""
    first, last = overloads[0].parameters, overloads[-1].parameters
    for parameter in last:
        parameter.default = first[parameter.name].default if parameter.name in first else "..."
    return overloads[-1]


def _constructor(cls):
    """The parameters of a class whose `__init__` doesn't tell them, or else None."""
    if "NamedTuple" in map(str, cls.bases):
        kind = griffe.ParameterKind.positional_or_keyword
        fields = [
            griffe.Parameter(a.name, kind=kind, default=a.value) for a in cls.attributes.values()
        ]
        return griffe.Parameters(griffe.Parameter("self", kind=kind), *fields)
    if init := cls.members.get("__init__"):
        return init.overloads[-1].parameters if init.overloads else None
    return cls.members["__new__"].parameters if "__new__" in cls.members else None


def _name_constants(cls):
    """Constants have no docstrings, so that of their class lists them."""
    names = [name for name in cls.members if name.isupper() and name[0] != "_"]
    if names and cls.docstring and names[0] not in cls.docstring.value:
        summary, _, rest = cls.docstring.value.partition("\n\n")
        listed = ", ".join(f"`{name}`" for name in names)
        cls.docstring.value = f"{summary}\n\nConstants: {listed}.\n\n{rest}"


def _made_by(factory, attr, words):
    """An op of tf.math. Its factory has the signature, and puts `words` into the summary."""
    *_, inner, returned = ast.parse(factory.source).body[0].body
    summary = returned.value.args[-1]
    parts = summary.values if isinstance(summary, ast.JoinedStr) else [summary]
    text = "".join((part if isinstance(part, ast.Constant) else words).value for part in parts)
    parameters = [
        griffe.Parameter(name, kind=kind, default=default and ast.unparse(default))
        for name, _, kind, default in griffe.get_parameters(inner.args)
    ]
    op = griffe.Function(attr.name, parameters=griffe.Parameters(*parameters))
    op.docstring = griffe.Docstring(text, parent=op)
    return op
