"""pydantic's models, of its second version and of `pydantic.v1`."""

from cachecore._libraries.rules import Rules, attribute_reader

_MODULES = ("pydantic.main", "pydantic.v1.main")


def rules(cls: type) -> Rules | None:
    if not any(
        base.__name__ == "BaseModel" and base.__module__ in _MODULES for base in cls.__mro__
    ):
        return None
    # The attributes are the fields, the extra and the private ones, and which fields were set.
    return Rules(
        key=attribute_reader(cls),
        falls_back=cls.__hash__ is not None,
        has_members=True,
        is_record=True,
    )
