"""Where memoized results outlive the process."""

import os
import re
import sys
import urllib.parse
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

from cachecore._base.checks import as_bound, wrong_type
from cachecore._base.stats import Stats
from cachecore._core import current_recorder, wall_clock
from cachecore.errors import InvalidArgumentError, UnimplementedError

if TYPE_CHECKING:
    from cachecore._store.backend import Backend
    from cachecore._store.secret import Secret

__all__ = ["Store", "depends_on"]

Location: TypeAlias = str | bytes | os.PathLike[Any]

_VARIABLE = "CACHECORE_STORE"
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
_REDIS_SCHEMES = ("redis", "rediss", "unix")
_alive: "weakref.WeakValueDictionary[int, Store]" = weakref.WeakValueDictionary()


class Store:
    """A folder or a Redis server that keeps the results of memoized functions.

    Give it to `memoize(store=...)`. Any number of functions and processes may share one. Nothing is
    created or connected to until it is used. A pickle of it has no secret or password: another
    process takes those from `CACHECORE_SECRET` and `CACHECORE_STORE`.

    Parameters
    ----------
    location : path or str, optional
        A folder, or a URL that begins with `redis://`, `rediss://` or `unix://`. By default it is
        `CACHECORE_STORE`, or else the user's cache folder.
    max_bytes : int or None, default 10 GiB
        Past this, a folder loses the entries that save the least time for their size. None lifts
        the bound. On Redis, the server's `maxmemory` is the bound.
    secret : str or bytes, optional
        Under which entries are named and signed. By default it is `CACHECORE_SECRET`, or else for a
        folder a random key among this user's settings.

    Raises
    ------
    InvalidArgumentError
        If the URL has another scheme, or Redis is given no secret.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     store = Store(folder, secret="example")
    ...     square = memoize(store=store)(lambda x: x * x)
    ...     square(3), store.stats().entries
    (9, 1)
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        max_bytes: int | None = 10 * 2**30,
        secret: str | bytes | None = None,
    ) -> None:
        from cachecore._store import opening  # It brings NumPy, which many programs never need.

        if not isinstance(secret, str | bytes | None):
            raise wrong_type("secret", "a str or bytes", secret)
        if secret is not None and not secret:
            raise InvalidArgumentError("secret is empty: give None for the default")
        self._address = _address_of(location)
        self._max_bytes = as_bound(max_bytes, "max_bytes")
        self._material = opening.secret_for(secret, is_needed=self._is_redis)
        self._expected: tuple[str | None, bool] | None = None  # See `__reduce__`.
        self._opened: tuple[Backend, Secret] | None = None
        if self._is_redis:
            opening.check_redis(self._address)
        _alive[id(self)] = self

    @property
    def _is_redis(self) -> bool:
        return _URL.match(self._address) is not None

    @property
    def location(self) -> str:
        """The folder's absolute path, or the URL without its password."""
        return _without_password(self._address) if self._is_redis else self._address

    @property
    def max_bytes(self) -> int | None:
        """The bound on a folder, or None if there is none."""
        return self._max_bytes

    def _open(self) -> "tuple[Backend, Secret]":
        if self._opened is None:
            from cachecore._store import opening

            if self._expected is not None:
                self._recover(*self._expected)
            self._opened = opening.open_backend(self._address, self._material, self._max_bytes)
        return self._opened

    def _recover(self, fingerprint: str | None, had_password: bool) -> None:
        """Finds what its pickle has left out, among this process's stores or in the environment."""
        from cachecore._store import opening

        others = [it for ref in _alive.valuerefs() if (it := ref()) and it._expected is None]
        if fingerprint is not None:
            self._material = opening.secret_with(fingerprint, [it._material for it in others])
        if had_password:
            urls = [*(it._address for it in others), os.environ.get(_VARIABLE, "")]
            fitting = [url for url in urls if url != _without_password(url) == self._address]
            if not fitting:
                raise opening.missing_in_worker("password", f"{_VARIABLE} to its whole URL")
            self._address = fitting[0]
        self._expected = None

    def stats(self) -> Stats:
        """Its `entries`, their `bytes`, and the `build_seconds` that they took, as a `Stats`."""
        listed = list(self._open()[0].listing())
        seconds = sum(it.head.seconds for it in listed if it.head)
        return Stats(0, 0, 0, len(listed), sum(it.size for it in listed), build_seconds=seconds)

    def clear(self) -> int:
        """Remove all entries, also from the memory of those who use them. Returns how many."""
        return self._open()[0].invalidate([""], [0])

    def prune(self) -> int:
        """Remove what has expired, what is past `max_bytes`, and what killed processes have left.

        Returns
        -------
        int
            How many entries went.
        """
        backend, now = self._open()[0], wall_clock()
        listed = list(backend.listing())
        backend.discard([it.address for it in listed if not (it.head and it.head.expires > now)])
        backend.tidy()
        return len({it.address for it in listed}.difference(backend.addresses([""])))

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        from cachecore._store import opening

        expected = opening.fingerprint_of(self._material), self.location != self._address
        return _restore, (self.location, self._max_bytes, *(self._expected or expected))

    def __deepcopy__(self, _memo: Any) -> "Store":
        return self


# Stored pickles name this function and have these arguments.
def _restore(
    location: str, max_bytes: int | None, fingerprint: str | None, had_password: bool
) -> Store:
    # What is missing is raised on first use, since an error here would kill a pool's worker.
    store = Store.__new__(Store)
    store._address, store._max_bytes, store._material = location, max_bytes, None
    store._expected, store._opened = (fingerprint, had_password), None
    return store


def _address_of(location: Location | None) -> str:
    if location is None:
        import platformdirs

        location = os.environ.get(_VARIABLE) or platformdirs.user_cache_dir("cachecore")
    if not isinstance(location, str | bytes | os.PathLike):
        raise wrong_type("a store's location", "a path or a URL", location)
    text = os.fsdecode(location)
    if (url := _URL.match(text)) is not None:
        if url[1] not in _REDIS_SCHEMES:
            raise InvalidArgumentError(
                f"a store is a folder or a redis://, rediss:// or unix:// URL, and not {url[0]}"
            )
        return text
    if "://" in text:  # As a folder it would share nothing, and have a password for a name.
        raise InvalidArgumentError("a store's URL has something before it, such as a quote")
    if not text or "\0" in text:
        raise InvalidArgumentError(f"{text!r} is no path for a store")
    if sys.platform == "win32":
        raise UnimplementedError("on Windows a store can only be on Redis")
    return os.path.abspath(os.path.expanduser(text))


def _without_password(url: str) -> str:
    scheme, _, rest = url.partition("://")
    place, _, query = rest.partition("?")
    server, slash, path = place.partition("/")
    login, _, host = server.rpartition("@")
    user = login.partition(":")[0]
    pairs = query.split("&")
    query = "&".join(
        it for it in pairs if "password" not in urllib.parse.unquote(it.partition("=")[0])
    )
    return f"{scheme}://{user and f'{user}@'}{host}{slash}{path}{query and f'?{query}'}"


def as_store(store: Any) -> Store | None:
    """For the option of `memoize`."""
    if store is None or store is False:
        return None
    return store if isinstance(store, Store) else Store(None if store is True else store)


def depends_on(path: Location) -> None:
    """Say that the running memoized function reads a file or folder in a way that we can't see.

    Call it before the reading. The result is then served only while that is unchanged, also under
    `version=`. Without a store, it has to stand in the memoized function itself. Outside any such
    function it does nothing.

    Parameters
    ----------
    path : path
        A file, a folder, or a pattern as for `glob`. It need not exist.

    Examples
    --------
    >>> import subprocess
    >>> @memoize
    ... def lines_in(name):
    ...     depends_on(f"{name}.csv")
    ...     return subprocess.check_output(["wc", "-l", f"{name}.csv"])
    """
    text = os.path.expanduser(os.fsdecode(path))
    if (recorder := current_recorder.get()) is not None:
        recorder.declare(text)
