"""From a Store's settings to its backend, which all Stores with those settings share."""

import os
import weakref
from collections.abc import Iterable
from typing import Any

from cachecore._store import secret
from cachecore._store.backend import Backend
from cachecore._store.files import unrecorded
from cachecore._store.secret import VARIABLE, Secret
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

_backends: "weakref.WeakValueDictionary[Any, Backend]" = weakref.WeakValueDictionary()


def secret_for(given: str | bytes | None, is_needed: bool) -> bytes | None:
    """None stands for this user's key."""
    material = secret.from_environment() if given is None else os.fsencode(given)
    if material is None and is_needed:
        raise InvalidArgumentError(
            f"a store on Redis needs a secret that all its machines share: set {VARIABLE}, or give "
            "Store(url, secret=...)"
        )
    return material


def fingerprint_of(material: bytes | None) -> str | None:
    return None if material is None else Secret(material).fingerprint


def secret_with(fingerprint: str, known: Iterable[bytes | None]) -> bytes:
    for material in secret.from_environment(), *known:
        if material is not None and fingerprint_of(material) == fingerprint:
            return material
    raise missing_in_worker("secret", f"{VARIABLE} to the same secret")


def missing_in_worker(what: str, setting: str) -> Exception:
    return FailedPreconditionError(
        f"a Store is sent to another process without its {what}: there, set {setting}"
    )


def check_redis(url: str) -> None:
    try:
        from cachecore._store.redis_link import pool_for
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("a store on Redis needs redis-py: pip install redis") from error
    pool_for(url)


def open_backend(
    address: str, material: bytes | None, max_bytes: int | None
) -> tuple[Backend, Secret]:
    with unrecorded():
        keys = Secret(material or secret.of_this_user())
        backend = _backends.get(key := (address, keys.fingerprint, max_bytes))
        if backend is None:
            if os.path.isabs(address):
                from cachecore._store.folder import Folder

                backend = Folder(address, keys.fingerprint, max_bytes)
            else:
                from cachecore._store.redis import Redis

                backend = Redis(address, keys.fingerprint)
            backend = _backends.setdefault(key, backend)
    return backend, keys
