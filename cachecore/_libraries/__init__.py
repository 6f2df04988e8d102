"""How the values of each library are keyed, copied, weighed and batched.

A library has one module here, with a function `rules(cls)`. It is imported when we first meet a
class of that library, so we never import a library ourselves.
"""

from cachecore._libraries.registry import current_mode, register_type, rules_for
from cachecore._libraries.rules import Rules

__all__ = ["Rules", "current_mode", "register_type", "rules_for"]
