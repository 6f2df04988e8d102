"""`cache(filename)`, and `save` and `load`.

The file always holds the first pass of the input. So a state is only a position: without the file,
that pass is run again up to there, and fills the file on its way.
"""

import functools
import os
import pickle
from collections.abc import Iterable
from typing import Any

from cachecore._base.checks import wrong_type
from cachecore._codec.payload import decode, encode
from cachecore.data._failures import as_ending_pass, ends_pass
from cachecore.data._files.cache_file import SUFFIX, CacheReader, CacheWriter, RecordPosition
from cachecore.data._files.paths import is_url
from cachecore.data._files.provenance import Pass, Provenance
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader, snapshot
from cachecore.data._stages.options import FirstPass
from cachecore.data._stages.selecting import shards_of
from cachecore.data._stages.stage import PythonStage, Stage, Values
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError

_dumps = functools.partial(pickle.dumps, protocol=5)


def _payload_of(element: Any) -> bytes:
    try:
        # States hold the checksums of records, so the same element keeps the same bytes.
        return b"".join(encode(element, _dumps))
    except Exception as error:
        raise InvalidArgumentError(f"cannot store an element: {error!r}") from error


def _element_at(source: CacheReader, place: RecordPosition) -> tuple[Any, RecordPosition]:
    if place == source.end:
        return END_OF_SEQUENCE, place
    try:
        payload, after = source.record_at(place)
        return decode(payload, pickle.loads), after
    except Exception as error:
        if not ends_pass(error):  # such as a pickle whose class has gone
            error.add_note(f"while reading {source.path} at offset {place.offset}")
        raise as_ending_pass(error) from error.__cause__


class _Reader(PythonReader):
    def __init__(self, stage: "FileCache") -> None:
        self.path, self.expected = os.path.abspath(stage.own_path()), stage.cardinality
        self.old_path, self.provenance = os.path.abspath(stage.path), stage.provenance()
        self.recording: Pass | None = None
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
            if self.place is not None:
                source = self.open_own()
                if source is None and self.count and os.path.exists(self.old_path):
                    source = CacheReader(self.old_path)  # An earlier release's state is about that.
                if source is not None and source.has(self.place):
                    self.source, self.is_from_file = source, True
                else:
                    self.writer = CacheWriter(self.path, has_note=True)
                    self.recording = self.provenance.start_pass()
        except Exception as error:
            raise as_ending_pass(error) from error.__cause__
        self.has_begun = True

    def open_own(self) -> CacheReader | None:
        """The file, if this pipeline has made it."""
        source = CacheReader(self.path) if os.path.exists(self.path) else None
        return source if source is not None and self.provenance.has_made(source.note) else None

    def read_file(self, source: CacheReader) -> Any:
        assert self.place is not None
        element, after = _element_at(source, self.place)
        self.place, self.count = after, self.count + (element is not END_OF_SEQUENCE)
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
            element = self.recording.run(self.read_input) if self.recording else self.read_input()
            self.ahead += [(False, snapshot(element))]  # Its maker may write to it again.
        except Exception as error:
            self.ahead += [(True, error)]
        self.keep_input()

    def write(self, writer: CacheWriter, failed: bool, value: Any) -> None:
        if failed:  # Later passes would lack this element, and show no error for it.
            return self.abandon()
        if value is not END_OF_SEQUENCE:
            writer.append(_payload_of(value))
            if self.taken + 1 == self.expected:
                # A `take` of just this many would never read on to the end.
                self.read_ahead()
        if self.ahead[-1][1] is END_OF_SEQUENCE and writer.discard.alive:
            self.check_interrupts()  # A cancelled function may have cut its work short.
            assert self.recording is not None
            writer.commit(self.recording.note(), replaces=lambda: self.open_own() is None)
            self.recording.end()

    def abandon(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.discard()
        if self.recording is not None:
            self.recording.end()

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
    fields = ("path", "version")
    holds_values = False
    rereads = True
    keeps_shapes = True
    keeps_count = True
    Reader = _Reader
    lends = False

    path: str  # That of a file of version 1, which has no record of its pipeline.
    version: str | int | None
    known: list[Provenance]  # The latest, which copies of this stage on other inputs replace.

    def __init__(self, input: Stage, path: str, version: Any, name: str | None) -> None:
        if type(version) not in (str, int, type(None)):
            raise wrong_type("version", "a str or an int", version)
        keywords = self.load({"path": _local(path, "cache") + SUFFIX, "version": version})
        self.define((FirstPass(input, peeks=False),), name, **keywords)

    @classmethod
    def load(cls, fields: Values) -> Values:
        return {"version": None, **fields, "known": []}

    def describe(self) -> Values:
        return {"version": self.version}

    def own_path(self) -> str:
        shards = "-".join(f"{index}of{count}" for count, index in shards_of(self))
        return f"{self.path.removesuffix(SUFFIX)}.{shards or 'all'}{SUFFIX}"

    def provenance(self) -> Provenance:
        known = next(iter(self.known), None)
        if known is None or known.root is not self.input:
            self.known[:] = [known := Provenance(self.input, self.version, self.own_path())]
        return known


class Load(PythonStage, tag="load"):
    fields = ("path",)
    holds_values = False
    lends = False

    path: str

    def __init__(self, path: str, name: str | None) -> None:
        names = _local(path, "load"), path + SUFFIX, f"{path}.all{SUFFIX}"
        path = next(filter(os.path.isfile, names), path)
        CacheReader(path).close()
        self.define((), name, path=os.path.abspath(path))

    class Reader(PythonReader):
        def __init__(self, stage: "Load") -> None:
            self.path, self.place = stage.path, RecordPosition()
            self.source: CacheReader | None = None

        def read(self) -> Any:
            if self.source is None:
                try:
                    source = CacheReader(self.path)
                    if not source.has(self.place):
                        message = f"the state was saved with other elements than {self.path} has"
                        raise FailedPreconditionError(message)
                except Exception as error:
                    raise as_ending_pass(error) from error.__cause__
                self.source = source
            element, self.place = _element_at(self.source, self.place)
            return element

        def save(self) -> Values:
            return {"place": list(self.place)}

        def restore(self, state: Values) -> None:
            self.place = RecordPosition(*state["place"])

        def close(self) -> None:
            if self.source is not None:
                self.source.close()


def save(elements: Iterable[Any], path: str) -> None:
    if os.path.isdir(_local(path, "save")):
        raise InvalidArgumentError(f"save writes one file, and {path} is a folder")
    writer = CacheWriter(os.path.abspath(path), has_note=False)
    try:
        for element in elements:
            writer.append(_payload_of(element))
        writer.commit()
    finally:
        writer.discard()


def _local(path: str, operation: str) -> str:
    if is_url(path):
        raise UnimplementedError(f"{operation} needs a local file, not the URL {path}")
    return path
