"""Where entries are kept: all that the rest knows of a folder or a server.

An entry's *address* is three digests in hex, joined by "-": of its function, of its arguments, and
of the code and values that made it. So the address of a function or of a call is a prefix.

Whoever is to build an entry takes its *lease*, under a token that is unique to that attempt. Leases
only save work. What keeps a stale result out is that `write` refuses after a notice about it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cachecore._codec.outline import Buffer
from cachecore._core import Notices, Watch
from cachecore._store.entry import Head

ADDRESS = re.compile("[0-9a-f]{16}-[0-9a-f]{32}-[0-9a-f]{32}")
RETRY = "!"  # After the token of a holder for whom others have waited in vain.
SILENT_SECONDS = 30.0
EVERYTHING = (0,)  # As topics.


class Request:
    """One entry that a caller is after."""

    __slots__ = ("address", "awaited", "fence", "topics", "watch")

    address: str
    topics: tuple[int, ...]
    watch: Watch  # From before it was read or built.
    awaited: str | None  # The holder of its lease, when we last asked.
    fence: Any  # The backend's own, from `lease` to `write`.


class Found(NamedTuple):
    data: Buffer
    # For a mapped file: what stands for its content, and whether the file still has that.
    identity: Hashable = None
    is_unchanged: Callable[[], bool] | None = None


class Listed(NamedTuple):
    address: str
    size: int
    last_use: float
    head: Head | None  # None if it is damaged.


class Backend(ABC):
    """Its methods raise OSError or UnavailableError if it fails."""

    notices: Notices
    largest_entry: int
    maps_entries = False

    @abstractmethod
    def catch_up(self) -> None:
        """Has `notices` hear of all invalidations so far."""

    @abstractmethod
    def read(self, addresses: Sequence[str], is_use: bool = True) -> list[Found | None]: ...

    @abstractmethod
    def read_small(self, addresses: Sequence[str]) -> list[bytes | None]:
        """A quicker `read`, which gives no bytes of an entry that takes more care."""

    @abstractmethod
    def lease(self, requests: Sequence[Request], token: str, is_retry: bool) -> list[str]:
        """Takes those that are free, or whose holder has died. Returns each one's holder."""

    @abstractmethod
    def write(
        self, entries: Sequence[tuple[Request, list[Buffer], float]], token: str
    ) -> list[bool]:
        """Each comes with its lifetime. Returns which were stored: not those invalidated since."""

    @abstractmethod
    def release(self, requests: Sequence[Request], token: str) -> None: ...

    @abstractmethod
    def note_wait(self, tokens: Sequence[str], holder: str | None) -> None:
        """Says for whom the holders of these tokens are waiting, so that a cycle can be seen."""

    @abstractmethod
    def awaited_by(self, token: str) -> str | None: ...

    @abstractmethod
    def listing(self, prefix: str = "") -> Iterator[Listed]: ...

    @abstractmethod
    def addresses(self, prefixes: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def discard(self, addresses: Iterable[str], topics: Sequence[int] = ()) -> None:
        """Removes them, and then gives notice."""

    @abstractmethod
    def call_off(self, prefixes: Sequence[str], topics: Sequence[int]) -> None:
        """Gives notice, after which no build that it is about is stored or waited for."""

    def tidy(self) -> None:  # noqa: B027
        """Removes what killed processes have left, and keeps within the bound."""

    def invalidate(
        self,
        prefixes: Sequence[str],
        topics: Sequence[int],
        chosen: Callable[[Head], bool] | None = None,
    ) -> int:
        """Returns how many entries went."""
        self.call_off(prefixes, topics)
        if chosen is None:
            addresses = self.addresses(prefixes)
        else:
            listed = (it for prefix in prefixes for it in self.listing(prefix))
            addresses = [it.address for it in listed if it.head is None or chosen(it.head)]
        self.discard(addresses, topics)  # Again, for whoever has read one meanwhile.
        return len(addresses)


def worth(listed: Listed, now: float) -> float:
    """The time that it saves for its size. That is halved by its first day without use."""
    if listed.head is None or not listed.head.expires > now or not listed.head.seconds >= 0:
        return -1
    return listed.head.seconds / listed.size / (1 + max(0, now - listed.last_use) / 86400)
