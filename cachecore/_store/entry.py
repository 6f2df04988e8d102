"""A result with all that is known of it. A stored format: see `docs/internals/store-format.md`."""

import hmac
import struct
from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_128_digest

from cachecore._base.lifetimes import Ages
from cachecore._codec.outline import Buffer
from cachecore._store.secret import Secret
from cachecore.errors import DataLossError

MAGIC = b"CCENTRY"
VERSION = 1
DIGEST_BYTES = 8  # Of an argument or a part. They only say what differs, or what to remove.
HEAD_BYTES = 2048  # Enough for the fields, the name and the arguments, as a rule.

_START = MAGIC + bytes([VERSION])
_SIGNED = len(_START) + 32  # Where what the MAC covers begins.
# When it was built, its Ages, how long that took, and the sizes of its sections.
_FIELDS = struct.Struct("<5d5IQ")
_ARRAY = struct.Struct("<Q16s")
_ALIGNMENT = 64  # A cache line, which is enough for any dtype and any vector instruction.


class Head(NamedTuple):
    created: float  # By the wall clock.
    ages: Ages
    seconds: float
    name: bytes
    arguments: bytes
    parts: bytes = b""

    @property
    def expires(self) -> float:
        return self.created + self.ages.end


class Entry(NamedTuple):
    head: Head
    needs: bytes
    body: Buffer
    arrays: Sequence[Buffer]
    checksums: Sequence[bytes]

    def verify_arrays(self) -> None:
        if list(map(xxh3_128_digest, self.arrays)) != self.checksums:
            raise DataLossError("an array fails its check")


def split_digests(joined: bytes) -> set[bytes]:
    return {joined[at : at + DIGEST_BYTES] for at in range(0, len(joined), DIGEST_BYTES)}


def pack(
    secret: Secret,
    address: str,
    head: Head,
    needs: bytes,
    body: list[Buffer],
    arrays: Sequence[Buffer],
) -> list[Buffer]:
    """The pieces of an entry that is valid at that address alone."""
    sections = head.name, head.arguments, head.parts, needs
    table = [_ARRAY.pack(len(array), xxh3_128_digest(array)) for array in arrays]
    sizes = *map(len, sections), len(arrays), sum(map(len, body))
    fields = _FIELDS.pack(head.created, *head.ages, head.seconds, *sizes)
    signed = b"".join([fields, *sections, *table, *body])
    signer = secret.signing.copy()
    signer.update(_START + address.encode())
    signer.update(signed)
    pieces: list[Buffer] = [_START + signer.digest(), signed]
    end = _SIGNED + len(signed)
    for array in arrays:
        pieces += [bytes(-end % _ALIGNMENT), array]
        end += -end % _ALIGNMENT + len(array)
    return pieces


def unpack(secret: Secret, address: str, data: Buffer) -> Entry:
    """Raises DataLossError unless it was packed for that address. The arrays are yet to verify."""
    if len(data) < _SIGNED + _FIELDS.size or data[: len(_START)] != _START:
        raise DataLossError("it does not begin as an entry of this version does")
    sizes = _FIELDS.unpack_from(data, _SIGNED)[5:]
    end = _SIGNED + _FIELDS.size + sum(sizes) + (_ARRAY.size - 1) * sizes[4]
    if end > len(data):
        raise DataLossError("it is cut short")
    front = bytes(data[:end])  # A copy, which nobody can change once it has been verified.
    signer, view = secret.signing.copy(), memoryview(front)
    signer.update(_START + address.encode())
    signer.update(view[_SIGNED:])
    if not hmac.compare_digest(signer.digest(), front[len(_START) : _SIGNED]):
        raise DataLossError("it fails its check")
    fields = _FIELDS.unpack_from(front, _SIGNED)
    head, at = _head(front, fields)
    needs, at = front[at : at + fields[8]], at + fields[8]
    body_start = at + _ARRAY.size * fields[9]
    arrays, checksums = [], []
    for size, checksum in _ARRAY.iter_unpack(front[at:body_start]) if fields[9] else ():
        end += -end % _ALIGNMENT + size
        arrays.append(memoryview(data)[end - size : end])
        checksums.append(checksum)
    if end != len(data):
        raise DataLossError("it has another size than it was written with")
    return Entry(head, needs, view[body_start:], arrays, checksums)


def peek(data: bytes) -> Head | None:
    """What its first bytes claim, which is good for listing and removing it. None for no entry."""
    if len(data) < _SIGNED + _FIELDS.size or not data.startswith(_START):
        return None
    return _head(data, _FIELDS.unpack_from(data, _SIGNED))[0]


def _head(data: bytes, fields: tuple[float, ...]) -> tuple[Head, int]:
    name = _SIGNED + _FIELDS.size
    arguments = name + int(fields[5])
    parts = arguments + int(fields[6])
    end = parts + int(fields[7])
    sections = data[name:arguments], data[arguments:parts], data[parts:end]
    return Head(fields[0], Ages(*fields[1:4]), fields[4], *sections), end
