"""Helpers for the tests of files and records. The formats are written out here a second time."""

import gzip
import struct
import zlib

from cachecore.data import Dataset

COMPRESS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
list_files = Dataset.list_files


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def framed(*records):
    return b"".join(header(len(record)) + record + masked_crc(record) for record in records)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    """A length-delimited field of a protocol buffer."""
    value = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(value)) + value


def example(**features):
    """An Example of serialized Features."""
    entries = [field(1, field(1, name.encode()), field(2, it)) for name, it in features.items()]
    return field(1, *entries)


def outcomes(dataset):
    """Every element up to the end, with each exception in its place."""
    found, iterator = [], iter(dataset)
    while True:
        try:
            found.append(next(iterator))
        except StopIteration:
            return found
        except Exception as error:
            found.append(error)


def plain(value):
    """A parsed feature as lists, in which dtype and shape can be compared too."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, bytes):
        return value.decode("latin-1")
    values = [plain(item) if value.dtype == object else repr(item.item()) for item in value.flat]
    return {"dtype": str(value.dtype), "shape": list(value.shape), "values": values}
