"""pydantic's models, of its second version and of `pydantic.v1`."""

from typing import Any

from cachecore._core import attributes_of
from cachecore._libraries.rules import Rules, by_attributes, cached_properties

_MODULES = ("pydantic.main", "pydantic.v1.main")
_BOOKKEEPING = ("__pydantic_fields_set__", "__fields_set__")


def rules(cls: Any) -> Rules | None:
    if not any(
        base.__name__ == "BaseModel" and base.__module__ in _MODULES for base in cls.__mro__
    ):
        return None
    is_first_version = not hasattr(cls, "model_config")
    is_frozen = cls.__config__.frozen if is_first_version else cls.model_config.get("frozen")
    # A private attribute is where a model keeps a client or a lock.
    private = {"__pydantic_private__", *cls.__private_attributes__} - cached_properties(cls)

    def fields(model: Any) -> list[Any] | None:
        attributes = attributes_of(model)
        if any(attributes.get(name) is not None for name in private):
            return None
        return [value for name, value in attributes.items() if name not in _BOOKKEEPING]

    # The attributes are the fields, the extra and the private ones, and which fields were set.
    key = by_attributes(cls)
    return Rules(key=key, has_members=True, fields=fields, is_immutable=bool(is_frozen))
