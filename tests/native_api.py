"""A NativeCache's C functions through ctypes, with Python for builders and destructors."""

import ctypes
import itertools
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p, py_object

from cachecore import _core

CLOSED, NO_MEMORY, KEY_TOO_LONG = -1, -2, -3
Destroy = CFUNCTYPE(None, c_void_p)


class Built(ctypes.Structure):
    _fields_ = (("pointer", c_void_p), ("bytes", c_size_t), ("destroy", Destroy))


Build = CFUNCTYPE(c_int, c_void_p, c_size_t, py_object, POINTER(Built))


def address_in(capsule):
    name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return pointer(capsule, name)


def _function(name, *types, kind=CFUNCTYPE):
    return kind(*types)(address_in(_core.__pyx_capi__[name]))


KEY = (c_void_p, c_char_p, c_size_t)
cc_native_of = _function("cc_native_of", c_void_p, py_object, kind=PYFUNCTYPE)
cc_get_or_build = _function("cc_get_or_build", c_int, *KEY, Build, py_object, POINTER(c_void_p))
cc_find = _function("cc_find", c_void_p, *KEY)
cc_pointer = _function("cc_pointer", c_void_p, c_void_p)
cc_unref = _function("cc_unref", None, c_void_p, c_void_p)
cc_erase = _function("cc_erase", c_int, *KEY)

_addresses = itertools.count(1)
_values = {}  # Each made-up address, with its value and what disposes it.


@Destroy
def _destroy(address):
    value, dispose = _values.pop(address)
    if dispose is not None:
        dispose(value)


@Build
def _build(key, size, fill, out):
    return fill(out.contents)


class Refused(Exception):
    """cc_get_or_build gave a code of its own, which is the argument."""


class Ref:
    def __init__(self, native, pin):
        self.native, self.pin = native, pin

    @property
    def value(self):
        return _values[cc_pointer(self.pin)][0]

    def unref(self):
        """Drops the pin, and returns the value that it had."""
        value = self.value
        cc_unref(self.native.pointer, self.pin)
        return value


class Native:
    """Stores Python objects in a NativeCache."""

    def __init__(self, cache, dispose=None):
        self.cache, self.pointer, self.dispose = cache, cc_native_of(cache), dispose

    def call(self, key, fill):
        """The code and the pin, where `fill(built)` is the builder."""
        pin = c_void_p(1)
        return cc_get_or_build(self.pointer, key, len(key), _build, fill, pin), pin.value

    def pin(self, key, build, size=0):
        errors = []

        def fill(built):
            try:
                value = build()
            except BaseException as error:
                errors.append(error)
                return 1
            address = next(_addresses)
            _values[address] = value, self.dispose
            built.pointer, built.bytes, built.destroy = address, size, _destroy
            return 0

        code, pin = self.call(key, fill)
        if code != 0:
            raise errors.pop() if errors else Refused(code)
        return Ref(self, pin)

    def get(self, key, build, size=0):
        return self.pin(key, build, size).unref()

    def find(self, key):
        pin = cc_find(self.pointer, key, len(key))
        return pin and Ref(self, pin)

    def erase(self, key):
        return cc_erase(self.pointer, key, len(key))
