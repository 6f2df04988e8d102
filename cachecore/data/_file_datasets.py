"""The sources that read files.

They are classes, as in `tf.data`, but calling one gives a plain Dataset, like every other source.
"""

from typing import Any

from cachecore.data._dataset import Dataset
from cachecore.data._files import stages


class TextLineDataset(Dataset):
    """The lines of text files.

    A line ends with LF or CRLF, or in a file without any LF with CR. A byte order mark is dropped.

    Parameters
    ----------
    filenames : path, sequence of paths, or Dataset of paths
        Local files, or URLs that fsspec can open.
    compression_type : {"GZIP", "ZLIB", ""}, optional
        By default, none.
    buffer_size : int, optional
        How many bytes to read at a time, which is kept between 4 KiB and 4 MiB.
    num_parallel_reads : int, optional
        How many files to read at once, on threads. They take turns, one line each.
    name : str, optional
        A label for the stage.
    encoding : str, optional
        Gives `str`, decoded by this codec, instead of `bytes`.

    Raises
    ------
    NotFoundError
        In the place of a file that is missing.
    DataLossError
        After the last good line of a file that is truncated, damaged, or in another compression
        or encoding. The next element is the next file's.
    """

    __slots__ = ()
    __module__ = "cachecore.data"

    def __new__(  # type: ignore[misc]
        cls,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
    ) -> Dataset:
        stage = stages.TextLines(
            filenames, compression_type, buffer_size, num_parallel_reads, name, encoding
        )
        return Dataset._from_stage(stage)


class TFRecordDataset(Dataset):
    """The records of TFRecord files, each checked against its checksums.

    Parameters
    ----------
    filenames : path, sequence of paths, or Dataset of paths
        Local files, or URLs that fsspec can open.
    compression_type : {"GZIP", "ZLIB", ""}, optional
        By default, none.
    buffer_size : int, optional
        How many bytes to read at a time, which is kept between 4 KiB and 4 MiB.
    num_parallel_reads : int, optional
        How many files to read at once, on threads. They take turns, one record each.
    name : str, optional
        A label for the stage.
    encoding : str, optional
        Gives `str`, decoded by this codec, instead of `bytes`.

    Raises
    ------
    NotFoundError
        In the place of a file that is missing.
    DataLossError
        In the place of a record that is bad by itself, or else of the rest of a file that is
        truncated, damaged, or in another compression.
    """

    __slots__ = ()
    __module__ = "cachecore.data"

    def __new__(  # type: ignore[misc]
        cls,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
    ) -> Dataset:
        stage = stages.TFRecords(
            filenames, compression_type, buffer_size, num_parallel_reads, name, encoding
        )
        return Dataset._from_stage(stage)


class FixedLengthRecordDataset(Dataset):
    """The records of binary files in which all have the same size.

    Parameters
    ----------
    filenames : path, sequence of paths, or Dataset of paths
        Local files, or URLs that fsspec can open.
    record_bytes : int
        The size of a record.
    header_bytes, footer_bytes : int, optional
        How much to leave out at the start and at the end of each file.
    compression_type : {"GZIP", "ZLIB", ""}, optional
        By default, none.
    buffer_size : int, optional
        How many bytes to read at a time, which is kept between 4 KiB and 4 MiB.
    num_parallel_reads : int, optional
        How many files to read at once, on threads. They take turns, one record each.
    name : str, optional
        A label for the stage.
    encoding : str, optional
        Gives `str`, decoded by this codec, instead of `bytes`.

    Raises
    ------
    NotFoundError
        In the place of a file that is missing.
    DataLossError
        In the place of a record that is bad by itself, or else of the rest of a file that is
        truncated, damaged, or in another compression.
    """

    __slots__ = ()
    __module__ = "cachecore.data"

    def __new__(  # type: ignore[misc]
        cls,
        filenames: Any,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
    ) -> Dataset:
        layout = stages.record_layout(record_bytes, header_bytes, footer_bytes)
        stage = stages.FixedLengthRecords(
            filenames, compression_type, buffer_size, num_parallel_reads, name, encoding, **layout
        )
        return Dataset._from_stage(stage)
