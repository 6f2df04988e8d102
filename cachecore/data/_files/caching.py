"""`cache(filename)`.

The file always holds the first pass of the input. So a state is only a position: without the file,
that pass is run again up to there, and fills the file on its way.
"""

import functools
import os
import pickle
from typing import Any

from cachecore._codec.payload import decode, encode
from cachecore.data._failures import as_ending_pass, ends_pass
from cachecore.data._files import cache_file
from cachecore.data._files.cache_file import CacheReader, CacheWriter, RecordPosition
from cachecore.data._files.paths import is_url
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader, snapshot
from cachecore.data._stages.options import FirstPass
from cachecore.data._stages.stage import PythonStage, Stage, Values
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError

_dumps = functools.partial(pickle.dumps, protocol=5)


class _Reader(PythonReader):
    def __init__(self, stage: "FileCache") -> None:
        self.path, self.expected = os.path.abspath(stage.path), stage.cardinality
        self.source: CacheReader | None = None
        self.writer: CacheWriter | None = None  # None unless this pass may still be kept
        self.has_begun = False
        # The state:
        self.count = 0  # the outcomes that were delivered
        self.place: RecordPosition | None = (
            RecordPosition()
        )  # where they end in a file; None if one is not in it
        self.is_from_file = False
        # While the input is read:
        self.taken = 0  # its outcomes so far, but for those in `ahead`
        self.ahead: list[tuple[bool, Any]] = []  # whether each failed, and its value

    def read(self) -> Any:
        if not self.has_begun:
            self.begin()
        return self.read_input_and_keep() if self.source is None else self.read_file(self.source)

    def begin(self) -> None:
        try:
            if os.path.exists(self.path) and self.place is not None:
                source = CacheReader(self.path)
                if source.has(self.place):
                    self.source, self.is_from_file = source, True
            if self.source is None and self.place is not None:
                self.writer = CacheWriter(self.path)
        except Exception as error:
            raise as_ending_pass(error) from error.__cause__
        self.has_begun = True

    def read_file(self, source: CacheReader) -> Any:
        assert self.place is not None
        if self.place == source.end:
            return END_OF_SEQUENCE
        try:
            payload, after = source.record_at(self.place)
            element = decode(payload, pickle.loads)
        except Exception as error:
            if not ends_pass(error):  # such as a pickle whose class has gone
                error.add_note(f"while reading {self.path} at offset {self.place.offset}")
            raise as_ending_pass(error) from error.__cause__
        self.place, self.count = after, self.count + 1
        return element

    def read_input_and_keep(self) -> Any:
        while self.taken < self.count:
            self.skip_delivered()
        failed, value = self.take()
        if failed:
            raise value
        return value

    def written(self) -> RecordPosition | None:
        return None if self.writer is None else self.writer.place

    def skip_delivered(self) -> None:
        _, value = self.take()
        # What came from the input may differ in its bytes, as after a function that adds noise.
        is_compared = self.taken == self.count and self.is_from_file
        if value is END_OF_SEQUENCE or (is_compared and self.written() != self.place):
            message = f"the state was saved with other elements than {self.path} or its input has"
            raise as_ending_pass(FailedPreconditionError(message))

    def take(self) -> tuple[bool, Any]:
        """The input's next outcome, which has gone to the writer."""
        try:
            if not self.ahead:
                self.read_ahead()
            if self.writer is not None:
                self.write(self.writer, *self.ahead[0])
            place = self.written()
        except Exception as error:
            # It is no element's error. To go on after it would put a `zip` out of step.
            self.abandon()
            error.add_note(f"while writing {self.path}")
            raise as_ending_pass(error) from error.__cause__
        except BaseException:
            # Ctrl-C may have cost the input an element, or ended its generator.
            self.is_from_file = False  # Without a writer there is nothing to compare.
            self.abandon()
            raise
        outcome, *self.ahead = self.ahead
        self.taken += outcome[1] is not END_OF_SEQUENCE
        if self.taken > self.count:
            self.count, self.place, self.is_from_file = self.taken, place, False
        return outcome

    def read_ahead(self) -> None:
        try:
            self.ahead += [(False, snapshot(self.read_input()))]  # Its maker may write to it again.
        except Exception as error:
            self.ahead += [(True, error)]
        self.keep_input()

    def write(self, writer: CacheWriter, failed: bool, value: Any) -> None:
        if failed:  # Later passes would lack this element, and show no error for it.
            return self.abandon()
        if value is not END_OF_SEQUENCE:
            try:
                # States hold the checksums of records, so the same element keeps the same bytes.
                payload = b"".join(encode(value, _dumps))
            except Exception as error:
                raise InvalidArgumentError(f"cannot store an element: {error!r}") from error
            writer.append(payload)
            if self.taken + 1 == self.expected:
                # A `take` of just this many would never read on to the end.
                self.read_ahead()
        if self.ahead[-1][1] is END_OF_SEQUENCE and writer.discard.alive:
            self.check_interrupts()  # A cancelled function may have cut its work short.
            writer.commit()

    def abandon(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.discard()

    def close(self) -> None:
        self.abandon()
        if self.source is not None:
            self.source.close()

    def save(self) -> Values:
        return {
            "count": self.count,
            "place": self.place and list(self.place),
            "is_from_file": self.is_from_file,
        }

    def restore(self, state: Values) -> None:
        self.count, self.place = state["count"], state["place"] and RecordPosition(*state["place"])
        self.is_from_file = state["is_from_file"]


class FileCache(PythonStage, tag="file_cache"):
    operation = "cache"
    fields = ("path",)
    holds_values = False
    rereads = True
    keeps_shapes = True
    Reader = _Reader
    lends = False

    path: str

    def __init__(self, input: Stage, path: str, name: str | None) -> None:
        if is_url(path):
            raise UnimplementedError(f"cache needs a local file, not the URL {path}")
        self.define((FirstPass(input, peeks=False),), name, path=path + cache_file.SUFFIX)

    def compute_cardinality(self) -> int:
        return self.input.cardinality
