"""Feeds damaged input to the compiled parsers. For a longer run, best under AddressSanitizer:

PYTHONPATH=tests python tests/dataset/files/fuzz.py SEED ROUNDS
"""

import collections
import random
import struct
import sys

import numpy as np
from dataset.files.file_support import example, field, framed, header, varint

from cachecore.data import io
from cachecore.data._files import _formats
from cachecore.errors import InvalidArgumentError

DTYPES = {1: bytes, 2: np.float32, 3: np.int64}  # by the number of their list in a Feature
EXTREMES = [b"\0", b"\x80", b"\xff" * 10, varint(2**31), varint(2**63), varint(-1)]
RECORDS = [b"", b"one", bytes(range(40))]
FRAMED = framed(*RECORDS)
LENGTHS = [header(length) for length in (0, 1, 2**31, 2**63, 2**64 - 16, 2**64 - 1)]


def mutated(rng, data, splices=EXTREMES):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(data))
        new = rng.choice([b"", rng.randbytes(1), rng.randbytes(1), rng.choice(splices), data[at:]])
        data[at : at + rng.choice([0, 1, 1, len(data)])] = new
    return bytes(data)


def random_list(rng, kind):
    count = rng.choice([0, 1, 2, 2, 2, 4, 30])
    if kind == 1:
        return b"".join(field(1, rng.randbytes(rng.randrange(5))) for _ in range(count))
    numbers = [rng.getrandbits(rng.choice([3, 20, 64])) for _ in range(count)]
    values = [varint(it) if kind == 3 else struct.pack("<f", it) for it in numbers]
    if rng.random() < 0.7:
        return field(1, *values)
    return b"".join((b"\x08" if kind == 3 else b"\x0d") + value for value in values)


def random_example(rng):
    # Damage inside a message, with the lengths around it right, gets past the outer checks.
    def sometimes(data):
        return mutated(rng, data) if rng.random() < 0.07 else data

    features = {
        str(kind): sometimes(field(kind, sometimes(random_list(rng, kind)))) for kind in DTYPES
    }
    return sometimes(example(**features))


def random_feature(rng, dtype):
    default = [b"" if dtype is bytes else 0] * 2
    return rng.choice(
        [
            io.VarLenFeature(dtype),
            io.FixedLenSequenceFeature(rng.choice([[], [2]]), dtype, True),
            io.FixedLenFeature([2], dtype, rng.choice([None, default])),
        ]
    )


def fuzz_examples(rng):
    records = [random_example(rng) for _ in range(rng.randint(1, 3))]
    kinds = rng.sample(list(DTYPES), rng.randint(1, 3))
    features = {str(kind): random_feature(rng, DTYPES[kind]) for kind in kinds}
    try:
        # Now and then, enough of them to let go of the GIL.
        batch = io.parse_example(records * (400 if rng.random() < 0.005 else 1), features)
    except InvalidArgumentError:
        return "refused"
    for row, record in enumerate(records):
        for name, single in io.parse_single_example(record, features).items():
            padded = batch[name][row][: len(single)]
            if single.dtype == object:
                assert padded.tolist() == single.tolist()
            else:
                assert padded.tobytes() == single.tobytes()
    return "parsed"


def fuzz_records(rng):
    data = mutated(rng, FRAMED + rng.choice(LENGTHS), LENGTHS)
    records, used, needed, damaged = _formats.split_records(data)
    assert b"".join(map(_formats.frame_record, records)) == data[:used]
    assert damaged or needed > len(data) - used
    return "damaged" if damaged else "incomplete"


def fuzz_lines(rng):
    data = bytes(rng.choices(b"\r\n\n\0a", k=rng.choice([0, 1, 9, 60])))
    data *= 2000 if rng.random() < 0.005 else 1
    *lines, rest = data.replace(b"\r\n", b"\n").split(b"\n")
    assert _formats.split_lines(data, False) == (lines, rest)
    return "split"


def run(seed, rounds):
    """How often each outcome came."""
    rng = random.Random(seed)
    targets = [fuzz_examples, fuzz_records, fuzz_lines]
    return collections.Counter(target(rng) for _ in range(rounds) for target in targets)


if __name__ == "__main__":
    print(dict(run(*map(int, sys.argv[1:]))))
