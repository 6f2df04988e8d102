"""Stored pickles name the class below in this module, so neither can be renamed."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from another process: where it was raised there."""
