"""A process's connections to one Redis server, and the thread that listens to it.

That thread hears the notices, renews the leases, and finds out when the server is back. So while
it is down, a call fails at once instead of waiting.
"""

import contextlib
import os
import threading
import time
import urllib.parse
import weakref
from collections.abc import Sequence
from typing import Any

import redis

from cachecore._base.locks import Latch
from cachecore._core import Notices
from cachecore._process.fork import in_forked_child
from cachecore._process.threads import shielded
from cachecore._store.backend import EVERYTHING
from cachecore.errors import InvalidArgumentError, UnauthenticatedError, UnavailableError

LEASE_MILLISECONDS = 4000
_TIMEOUT = 0.7  # For each step of a request.
_PING_SECONDS, _TRUSTED_SECONDS, _RENEW_SECONDS = 0.2, 0.9, 1.0
_MOST_IDLE = 8
_CHUNK_BYTES = 1 << 20  # A timeout is for all that is sent at once.
_all: "weakref.WeakSet[Link]" = weakref.WeakSet()

Command = Sequence[Any]


def pool_for(url: str) -> Any:
    """Only as a parsed URL: its connections are never used."""
    try:
        _check_password_is_whole(url)
        pool = redis.ConnectionPool.from_url(url)
        pool.connection_kwargs.update(
            socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT, decode_responses=False
        )
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError):  # Its message may quote the password.
        raise InvalidArgumentError(
            "the store's URL is malformed, or has an option that redis-py lacks. Special "
            "characters in a password have to be escaped, as %40 for @"
        ) from None
    return pool


def _check_password_is_whole(url: str) -> None:
    """After a bare /, ? or #, the rest of a password would pass for a part that may be shown."""
    parts = urllib.parse.urlsplit(url)
    names = [pair.partition("=")[0] for pair in parts.query.split("&")]
    path = parts.path if parts.netloc.rpartition("@")[2] else ""  # A socket's may have an @.
    if "#" in url or "@" in "".join([path, *names]):
        raise ValueError


class _Heard(Notices):
    def catch_up(self) -> bool:
        return False  # Only the listener can.


class Link:
    def __init__(self, url: str, channel: str) -> None:
        self._pool, self.channel, self.notices = pool_for(url), channel, _Heard()
        self._has_connected = False
        self._start_anew()
        _all.add(self)

    def _start_anew(self) -> None:
        self.sender = os.urandom(8).hex()  # By which it knows its own notices.
        self.renewed: set[str] = set()  # The keys that show its leases to be alive.
        self.notices.trusted_until = 0
        self._idle: list[Any] = []
        self._listener: dict[None, threading.Thread] = {}
        self._has_tried = Latch()
        self._failure: Exception | None = TimeoutError("it has not answered yet")

    def _connection(self) -> Any:
        return self._pool.connection_class(**self._pool.connection_kwargs)

    def check(self) -> None:
        """Raises unless the server is thought to be up. Only the first time does it wait."""
        if self._failure is None:
            return
        if not self._listener:
            thread = threading.Thread(
                None, _listen, "cachecore-redis", (weakref.ref(self),), daemon=True
            )
            if self._listener.setdefault(None, thread) is thread:
                try:
                    shielded(thread.start)
                except RuntimeError as error:
                    self._listener.clear()
                    raise UnavailableError(f"no thread can listen to Redis: {error}") from None
        self._has_tried.wait(_TRUSTED_SECONDS)
        self._has_tried.set()
        failure = self._failure
        if isinstance(failure, redis.AuthenticationError) and not self._has_connected:
            raise UnauthenticatedError(f"Redis refuses the store's user or password: {failure}")
        if failure is not None:
            raise UnavailableError(f"Redis can't be reached: {failure}")

    def run(self, commands: Sequence[Command], packed: bytes | None = None) -> list[Any]:
        """In one round trip. Each must bear being sent twice. `packed` is sent in their place."""
        self.check()
        try:
            try:
                return self._run_on(self._idle.pop(), commands, packed)
            except (IndexError, redis.ConnectionError):  # An idle one may have been closed.
                return self._run_on(self._connection(), commands, packed)
        except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
            self.notices.trusted_until = 0
            self._failure = type(error)(str(error))  # Without the frames.
            raise UnavailableError(f"Redis can't be reached: {error}") from None
        except redis.RedisError as error:
            raise UnavailableError(f"Redis refuses: {error}") from None

    def _run_on(self, connection: Any, commands: Sequence[Command], packed: Any) -> list[Any]:
        try:
            pieces = [packed] if packed else _in_chunks(connection.pack_commands(commands))
            connection.send_packed_command(pieces, check_health=False)
            replies = [connection.read_response() for _ in commands]
        except BaseException:
            connection.disconnect()  # Its replies would go to the next request.
            raise
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.disconnect()
        return replies

    def _hear(self, reply: Any, pinged: float) -> bool:
        """Returns whether that was the server's answer, after which all earlier notices are in."""
        if isinstance(reply, list) and reply[0] == b"message":
            sender, *topics = reply[2].decode(errors="replace").split() or [""]
            if sender != self.sender:
                is_whole = topics and all(it.isdecimal() and int(it) < 1 << 16 for it in topics)
                self.notices.note(map(int, topics) if is_whole else EVERYTHING)
            return False
        if isinstance(reply, list) and reply[0] == b"subscribe":
            self.notices.note(EVERYTHING)  # Some may have been missed.
            self._idle.clear()
        self.notices.trusted_until = pinged + _TRUSTED_SECONDS
        self._failure, self._has_connected = None, True
        self._has_tried.set()
        return True

    def _renew(self) -> None:
        with contextlib.suppress(UnavailableError):
            if keys := list(self.renewed):
                self.run([("SET", key, 1, "PX", LEASE_MILLISECONDS) for key in keys])


def _in_chunks(pieces: list[bytes]) -> list[memoryview]:
    return [
        memoryview(piece)[at : at + _CHUNK_BYTES]
        for piece in pieces
        for at in range(0, len(piece), _CHUNK_BYTES)
    ]


def _listen(reference: "weakref.ref[Link]") -> None:
    """It holds the link only for moments, and ends when that has been freed."""
    while (link := reference()) is not None:
        connection, channel = link._connection(), link.channel
        del link
        try:
            _listen_on(connection, channel, reference)
        except Exception as error:
            if (link := reference()) is not None:
                link.notices.trusted_until, link._failure = 0, type(error)(str(error))
                link._has_tried.set()
            link = None
            time.sleep(_PING_SECONDS)
        finally:
            connection.disconnect()


def _listen_on(connection: Any, channel: str, reference: "weakref.ref[Link]") -> None:
    pinged = renewed = time.monotonic()
    is_answered = False
    connection.send_command("SUBSCRIBE", channel, check_health=False)
    while True:
        has_reply = connection.can_read(_PING_SECONDS if is_answered else _TIMEOUT)
        if (link := reference()) is None:
            return
        if has_reply:
            is_answered |= link._hear(connection.read_response(push_request=True), pinged)
        elif not is_answered:
            raise redis.TimeoutError("it does not answer")
        now = time.monotonic()
        if now - renewed >= _RENEW_SECONDS:
            renewed = now
            link._renew()
        if is_answered and now - pinged >= _PING_SECONDS:
            pinged, is_answered = now, False
            connection.send_command("PING", check_health=False)
        del link


@in_forked_child
def _leave_to_parent() -> None:
    for link in _all:  # redis-py closes the child's copy of a socket, and leaves the connection be.
        link._start_anew()
