"""A store on Redis. Under a prefix of its own, it has these keys:

    e:<function>-<call>   A hash of the call's entries, by the digest of their code and values.
    l:<function>-<call>   The same for leases, whose values are tokens. Beside each is its *fence*.
    alive:<token>         There for as long as that holder renews it.
    waits:<token>         For whom it waits.
    notices               A hash with a random word for each topic, new with each notice about it.

A fence is those words as they were when a lease was taken. Once they differ, the lease is free, and
the server refuses its holder's entry. The channel `notices` tells the other processes.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cachecore._codec.outline import Buffer
from cachecore._store import entry
from cachecore._store.backend import ADDRESS, RETRY, Backend, Found, Listed, Request
from cachecore._store.redis_link import LEASE_MILLISECONDS, Link

_KEYS_AT_ONCE = 500
_DAY = 86400

# Each script gets the prefix and one more argument, and then the rest in groups.
_COMMON = """
local prefix, token = ARGV[1], ARGV[2]
local function fence(topics)
  local words = {redis.call('HGET', prefix .. 'notices', 'epoch') or ''}
  for topic in string.gmatch('0 ' .. topics, '%d+') do
    words[#words + 1] = redis.call('HGET', prefix .. 'notices', topic) or ''
  end
  return table.concat(words, ' ')
end
local function holds(call, variant)
  local holder = redis.call('HGET', prefix .. 'l:' .. call, variant)
  return holder == token or holder == token .. '!'
end
local replies = {}
"""
_LEASE = f"""{_COMMON}
redis.call('SET', prefix .. 'alive:' .. token, 1, 'PX', {LEASE_MILLISECONDS})
redis.call('HSETNX', prefix .. 'notices', 'epoch', token)
for i = 4, #ARGV, 3 do
  local key = prefix .. 'l:' .. ARGV[i]
  local holder, was = unpack(redis.call('HMGET', key, ARGV[i + 1], ARGV[i + 1] .. ' fence'))
  local now = fence(ARGV[i + 2])
  if was ~= now or not holder
      or redis.call('EXISTS', prefix .. 'alive:' .. holder:match('[^!]*')) == 0 then
    holder = holder and token or token .. ARGV[3]
    redis.call('HSET', key, ARGV[i + 1], holder, ARGV[i + 1] .. ' fence', now)
    redis.call('EXPIRE', key, {7 * _DAY})
  end
  replies[#replies + 1] = {{holder, now}}
end
return replies
"""
# A call keeps the entries of a few versions of the code, and lasts as long as the longest of them.
_WRITE = f"""{_COMMON}
for i = 3, #ARGV, 6 do
  local key, variant, lifetime = prefix .. 'e:' .. ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 4])
  local is_valid = holds(ARGV[i], variant) and fence(ARGV[i + 2]) == ARGV[i + 3]
  if is_valid then
    local left, others = redis.call('PTTL', key), redis.call('HKEYS', key)
    if redis.call('HSET', key, variant, ARGV[i + 5]) == 1 and #others >= 4 then
      redis.call('HDEL', key, others[1])
    end
    if lifetime < 0 then
      redis.call('PERSIST', key)
    elseif left ~= -1 and left < lifetime or #others == 1 and others[1] == variant then
      redis.call('PEXPIRE', key, ARGV[i + 4])
    end
  end
  replies[#replies + 1] = is_valid and 1 or 0
end
return replies
"""
_RELEASE = f"""{_COMMON}
for i = 3, #ARGV, 2 do
  if holds(ARGV[i], ARGV[i + 1]) then
    redis.call('HDEL', prefix .. 'l:' .. ARGV[i], ARGV[i + 1], ARGV[i + 1] .. ' fence')
  end
end
redis.call('DEL', prefix .. 'alive:' .. token)
"""
# A script that has begun with a removal may go on although the server is out of memory.
_NOTIFY = """
local prefix, word, message = ARGV[1], ARGV[2], ARGV[3]
redis.call('DEL', prefix .. 'nothing')
for i = 4, #ARGV, 2 do redis.call('HDEL', prefix .. 'e:' .. ARGV[i], ARGV[i + 1]) end
for topic in string.gmatch(message, ' (%d+)') do
  redis.call('HSET', prefix .. 'notices', topic, word)
end
if message ~= '' then redis.call('PUBLISH', prefix .. 'notices', message) end
"""
_HEADS = f"""
local replies = {{}}
for _, key in ipairs(ARGV) do
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    local data = fields[i + 1]
    replies[#replies + 1] = {{key, fields[i], #data, data:sub(1, {entry.HEAD_BYTES})}}
  end
end
return replies
"""


class Redis(Backend):
    largest_entry = 1 << 26  # The server answers nobody else while it copies one.

    def __init__(self, url: str, fingerprint: str) -> None:
        self._prefix = f"cachecore:{entry.VERSION}:{fingerprint}:"
        self._link = Link(url, f"{self._prefix}notices")
        self.notices = self._link.notices

    def _script(self, script: str, *args: Any) -> Any:
        return self._link.run([("EVAL", script, 0, self._prefix, *args)])[0]

    def catch_up(self) -> None:
        self._link.check()

    def read(self, addresses: Sequence[str], is_use: bool = True) -> list[Found | None]:
        return [None if data is None else Found(data) for data in self.read_small(addresses)]

    def read_small(self, addresses: Sequence[str]) -> list[bytes | None]:
        # Packing the commands would take redis-py longer than all else that a hit does.
        size = len(self._prefix) + 2 + 49
        start = f"*3\r\n$4\r\nHGET\r\n${size}\r\n{self._prefix}e:"
        packed = "".join([f"{start}{it[:49]}\r\n$32\r\n{it[50:]}\r\n" for it in addresses])
        return self._link.run(addresses, packed.encode()) if addresses else []

    def lease(self, requests: Sequence[Request], token: str, is_retry: bool) -> list[str]:
        self._link.renewed.add(f"{self._prefix}alive:{token}")
        groups = [part for it in requests for part in (*_halves(it.address), _joined(it.topics))]
        replies = self._script(_LEASE, token, RETRY * is_retry, *groups)
        for request, (_, fence) in zip(requests, replies, strict=True):
            request.fence = fence
        return [holder.decode(errors="replace") for holder, _ in replies]

    def write(
        self, entries: Sequence[tuple[Request, list[Buffer], float]], token: str
    ) -> list[bool]:
        groups: list[Any] = []
        for request, pieces, lifetime in entries:
            milliseconds = math.ceil(1000 * lifetime) if lifetime < 36500 * _DAY else -1
            groups += *_halves(request.address), _joined(request.topics), request.fence or ""
            groups += milliseconds, b"".join(pieces)
        return list(map(bool, self._script(_WRITE, token, *groups)))

    def release(self, requests: Sequence[Request], token: str) -> None:
        self._link.renewed.discard(f"{self._prefix}alive:{token}")
        self._script(_RELEASE, token, *(part for it in requests for part in _halves(it.address)))

    def note_wait(self, tokens: Sequence[str], holder: str | None) -> None:
        keys = [f"{self._prefix}waits:{token}" for token in tokens]
        self._link.run(
            [
                ("SET", key, holder, "PX", LEASE_MILLISECONDS) if holder else ("DEL", key)
                for key in keys
            ]
        )

    def awaited_by(self, token: str) -> str | None:
        [holder] = self._link.run([("GET", f"{self._prefix}waits:{token}")])
        return None if holder is None else str(holder, errors="replace")

    def _keys(self, prefixes: Sequence[str]) -> Iterator[list[bytes]]:
        """Some at a time. A scan may give one twice."""
        start = f"{self._prefix}e:"
        whole = [f"{start}{prefix}".encode() for prefix in prefixes if "-" in prefix]
        yield from (whole[at : at + _KEYS_AT_ONCE] for at in range(0, len(whole), _KEYS_AT_ONCE))
        for prefix in prefixes:
            cursor = b"0" if "-" in prefix else None
            while cursor != b"0":
                scan = "SCAN", cursor or 0, "MATCH", f"{start}{prefix}*", "COUNT", _KEYS_AT_ONCE
                [(cursor, keys)] = self._link.run([scan])
                yield from [keys] if keys else ()

    def _address(self, key: bytes, variant: bytes) -> str:
        return (key.rpartition(b":")[2] + b"-" + variant).decode(errors="replace")

    def listing(self, prefix: str = "") -> Iterator[Listed]:
        seen = set()
        for keys in self._keys([prefix]):
            for key, variant, size, start in self._link.run([("EVAL", _HEADS, 0, *keys)])[0]:
                address, head = self._address(key, variant), entry.peek(start)
                if address not in seen and ADDRESS.fullmatch(address):
                    seen.add(address)
                    yield Listed(address, size, head.created if head else 0, head)

    def addresses(self, prefixes: Sequence[str]) -> list[str]:
        found = {
            self._address(key, variant): None
            for keys in self._keys(prefixes)
            for key, variants in zip(
                keys, self._link.run([("HKEYS", it) for it in keys]), strict=True
            )
            for variant in variants
        }
        return list(filter(ADDRESS.fullmatch, found))

    def discard(self, addresses: Iterable[str], topics: Sequence[int] = ()) -> None:
        # Each removal is one step with its notice, so that no lost connection can part them.
        halves = [part for address in addresses for part in _halves(address)]
        message = f"{self._link.sender} {_joined(topics)}" if topics else ""
        try:
            for at in range(0, len(halves) or 1, 2 * _KEYS_AT_ONCE):
                chunk = halves[at : at + 2 * _KEYS_AT_ONCE]
                self._script(_NOTIFY, os.urandom(8).hex(), message, *chunk)
        finally:
            self.notices.note(topics)

    def call_off(self, prefixes: Sequence[str], topics: Sequence[int]) -> None:
        self.discard([], topics)


def _halves(address: str) -> tuple[str, str]:
    call, _, variant = address.rpartition("-")
    return call, variant


def _joined(topics: Sequence[int]) -> str:
    return " ".join(map(str, topics))
