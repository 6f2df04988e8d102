"""The stages that list files and read them.

A file source is an `interleave` over the names of its files, whose function makes a `OneFile`.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import xxhash

from cachecore._base.checks import check_text
from cachecore.data import _iterators as readers
from cachecore.data._files import blocks
from cachecore.data._files._formats import Cursor
from cachecore.data._files.globbing import matching_files
from cachecore.data._files.paths import as_path, as_paths
from cachecore.data._files.streams import Stream, checked_compression
from cachecore.data._files.tar import tar_samples
from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase, PythonReader
from cachecore.data._parallel.processors import processors
from cachecore.data._stages import checks, nesting, specs
from cachecore.data._stages.buffering import Shuffle
from cachecore.data._stages.checks import AUTOTUNE
from cachecore.data._stages.stage import PythonStage, Stage, Values
from cachecore.errors import InvalidArgumentError

_DEFAULT_CHUNK_BYTES = 1 << 18
# The least is enough to recognise a compressed file. More than the most would only cost memory.
_MIN_CHUNK_BYTES = 1 << 12
_MAX_CHUNK_BYTES = 1 << 22


def _checked_encoding(encoding: str | None) -> str | None:
    if encoding is not None:
        check_text(encoding, "encoding")
        try:
            "a".encode(encoding)
        except LookupError:
            raise InvalidArgumentError(f"{encoding!r} is not a text encoding") from None
    return encoding


class _GivesText(Stage):
    """Each element is one `bytes`, or with an encoding one `str`."""

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.OBJECT


class FileNames(_GivesText, tag="file_names"):
    operation = "filenames"
    compiled_reader = readers.ListReader
    fields = ("elements", "copies", "digest")
    decides_order = ("digest",)

    elements: list[Any]

    def __init__(self, paths: list[Any], name: str | None) -> None:
        digest = xxhash.xxh3_64_hexdigest(b"\0".join(map(os.fsencode, paths)))
        self.define((), name, elements=paths, copies=False, digest=digest)

    def compute_cardinality(self) -> int:
        return len(self.elements)


class ListFiles(FileNames, tag="list_files"):
    operation = "list_files"


def list_files(
    file_pattern: Any,
    shuffle: bool | None,
    seed: int | None,
    name: str | None,
    encoding: str | None,
) -> Stage:
    """The stage of `Dataset.list_files`. The patterns are matched now, and only now."""
    patterns = as_paths(file_pattern, "file_pattern")
    is_shuffled = checks.flag(shuffle, "shuffle", default=True)
    _checked_encoding(encoding)
    matches = [matching_files(pattern) for pattern in patterns]
    if not (matches and all(matches)):
        unmatched = [each for each, found in zip(patterns, matches, strict=True) if not found]
        raise InvalidArgumentError(f"no file matches the pattern {', '.join(unmatched)}")
    paths = sorted(os.fsencode(path) for found in matches for path in found)
    if encoding is None:
        stage = ListFiles(paths, name)
    else:
        stage = ListFiles([path.decode(encoding, "surrogateescape") for path in paths], name)
    return Shuffle(stage, len(paths), seed, True, name) if is_shuffled else stage


class OneFile(_GivesText, PythonStage):
    """What a file source makes of each name. Its state is a `blocks.Position`."""

    operation = "file"
    holds_values = False

    start: Callable[[blocks.Position], blocks.Blocks]

    def __init__(self, format: blocks.Format, stream: Stream) -> None:
        self.define((), stream.path, start=partial(blocks.read_blocks, format, stream))

    class Reader(PythonReader):
        def __init__(self, stage: "OneFile") -> None:
            self.start = stage.start
            self.move_to(blocks.Position())

        def move_to(self, position: blocks.Position | None) -> None:
            self.cursor = Cursor(self.start, position, END_OF_SEQUENCE)
            self.read = self.cursor.read

        def save(self) -> Values:
            position = self.cursor.tell()
            return {} if position is None else position._asdict()

        def restore(self, state: Values) -> None:
            self.move_to(blocks.Position(**state) if state else None)

        def close(self) -> None:
            self.cursor.close()


class _FileSource(_GivesText, nesting._Interleaving):
    lends = False
    format: ClassVar[Callable[..., blocks.Blocks]]
    format_arguments: ClassVar[tuple[str, ...]] = ("encoding",)
    detects_compression: ClassVar[bool] = False
    fields: ClassVar[tuple[str, ...]] = (
        *("compression", "chunk_bytes", "workers", "cycle_length", "default_cycle"),
        *format_arguments,
    )

    workers: int

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None,
        buffer_size: int | None,
        num_parallel_reads: int | None,
        name: str | None,
        encoding: str | None,
        **layout: int,
    ) -> None:
        if isinstance(filenames, DatasetBase):
            names: Stage = filenames._stage
        else:
            names = FileNames(as_paths(filenames, "filenames"), None)
        size = 0 if buffer_size is None else checks.integer(buffer_size, "buffer_size", AUTOTUNE)
        size = _DEFAULT_CHUNK_BYTES if size <= 0 else size
        workers = checks.parallel_calls(num_parallel_reads, "num_parallel_reads")
        fields = {
            "compression": checked_compression(compression_type),
            "chunk_bytes": min(max(size, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES),
            "workers": workers,
            "cycle_length": processors() if workers == AUTOTUNE else workers or 1,
            "default_cycle": workers == AUTOTUNE,
            "encoding": _checked_encoding(encoding),
            **layout,
        }
        self.define((names,), name, **self.load(fields))

    @classmethod
    def load(cls, fields: Values) -> Values:
        """The fields, and the keywords that the readers of `interleave` need beside them."""
        format = partial(cls.format, **{name: fields[name] for name in cls.format_arguments})

        def open_file(filename: Any, /) -> DatasetBase:
            path = as_path(filename, "each of filenames")
            stream = Stream(
                path, fields["compression"], fields["chunk_bytes"], cls.detects_compression
            )
            return DatasetBase._from_stage(OneFile(format, stream))

        return {**super().load(fields), "function": open_file, "block_length": 1, "ordered": None}

    @property
    def compiled_reader(self) -> type[readers.Reader]:
        return readers.ParallelInterleaveReader if self.workers else readers.InterleaveReader

    def order_arguments(self) -> Values:
        return {
            "num_parallel_reads": None if self.default_cycle else self.cycle_length,
            **{name: getattr(self, name) for name in ("compression", *self.format_arguments)},
        }


class TextLines(_FileSource, tag="text_lines"):
    operation = "TextLineDataset"
    format = staticmethod(blocks.lines)


class TFRecords(_FileSource, tag="tfrecords"):
    operation = "TFRecordDataset"
    format = staticmethod(blocks.tfrecords)


class FixedLengthRecords(_FileSource, tag="fixed_length_records"):
    operation = "FixedLengthRecordDataset"
    format = staticmethod(blocks.fixed_length_records)
    format_arguments = ("encoding", "record_bytes", "header_bytes", "footer_bytes")
    fields = (*_FileSource.fields, *format_arguments[1:])


class TarSamples(_FileSource, tag="tar_samples"):
    operation = "from_tar"
    format = staticmethod(tar_samples)
    format_arguments = ()
    detects_compression = True

    def __init__(self, filenames: Any, num_parallel_reads: int | None, name: str | None) -> None:
        super().__init__(filenames, None, None, num_parallel_reads, name, None)

    def compute_spec(self, inputs: list[Any]) -> Any:
        return NotImplemented  # Only a sample tells its keys.

    def order_arguments(self) -> Values:
        return {"num_parallel_reads": super().order_arguments()["num_parallel_reads"]}


def record_layout(
    record_bytes: int, header_bytes: int | None, footer_bytes: int | None
) -> dict[str, int]:
    """The checked keywords that FixedLengthRecords has of its own."""
    most = blocks.MAX_ELEMENT_BYTES
    header, footer = (0 if size is None else size for size in (header_bytes, footer_bytes))
    return {
        "record_bytes": checks.integer(record_bytes, "record_bytes", 1, most),
        "header_bytes": checks.integer(header, "header_bytes", 0),
        "footer_bytes": checks.integer(footer, "footer_bytes", 0, most),
    }
