"""Writing TFRecord files."""

import contextlib
import multiprocessing.util
import os
import threading
import weakref
import zlib
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from cachecore._base.checks import wrong_type
from cachecore.data._files import blocks, urls
from cachecore.data._files._formats import frame_record
from cachecore.data._files.paths import as_path, as_status, is_url
from cachecore.data._files.streams import WINDOW_BITS, checked_compression
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

_IMPORTED_IN = os.getpid()

# The others end the stream, or are for decompression.
_FLUSH_MODES = (
    *(None, zlib.Z_NO_FLUSH, zlib.Z_PARTIAL_FLUSH),
    *(zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK),
)


@dataclass
class TFRecordOptions:
    """How a `TFRecordWriter` compresses. None leaves a setting to zlib.

    Parameters
    ----------
    compression_type : {"GZIP", "ZLIB", ""}, optional
        By default, no compression.
    flush_mode : int, optional
        One of zlib's flush modes but `Z_FINISH`, applied after each record.
    input_buffer_size, output_buffer_size : int, optional
        Accepted for TensorFlow's sake, and without effect.
    window_bits, compression_level, compression_method, mem_level, compression_strategy : int
        The arguments of `zlib.compressobj`.

    Raises
    ------
    InvalidArgumentError
        If `compression_type` is another string.
    """

    compression_type: str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        checked_compression(self.compression_type)


def _compressor(options: TFRecordOptions) -> Any:
    compression = checked_compression(options.compression_type)
    if not compression:
        return None
    if options.flush_mode not in _FLUSH_MODES:
        raise InvalidArgumentError(f"flush_mode cannot be {options.flush_mode!r}")
    settings: dict[str, Any] = {
        "level": options.compression_level,
        "method": options.compression_method,
        "wbits": options.window_bits or WINDOW_BITS[compression],
        "memLevel": options.mem_level,
        "strategy": options.compression_strategy,
    }
    # To zlib, the size of the window also says which header to write. The type is to decide that.
    settings["wbits"] = abs(settings["wbits"]) % 16 + WINDOW_BITS[compression] - zlib.MAX_WBITS
    try:
        return zlib.compressobj(**{key: it for key, it in settings.items() if it is not None})
    except (ValueError, zlib.error) as error:
        raise InvalidArgumentError(f"zlib refuses {options}: {error}") from None


def _open(path: str) -> tuple[BinaryIO, object]:
    """The file, and what has to be kept until it is closed."""
    with as_status(f"cannot open {path}"):
        if not is_url(path):
            return open(path, "wb"), None
        system, inner = urls.file_system(path)
        return system.open(inner, "wb"), system


def _finish(file: Any, system: object, compressor: Any, pid: int) -> None:
    if pid != os.getpid():
        # What is buffered is the parent's to write, and an upload the parent's to complete. A file
        # that takes itself for closed does neither when it is freed.
        if hasattr(file, "raw"):
            file.raw.close()
        else:
            with contextlib.suppress(AttributeError):
                file.closed = True
        return
    with file:
        if compressor:
            file.write(compressor.flush())


class TFRecordWriter:
    """Writes records to a TFRecord file, which it creates or overwrites.

    Threads may share it. The file is complete once the writer is closed, which leaving a `with`
    block, dropping the writer and the end of the program or of a worker process also do.

    Parameters
    ----------
    path : str, bytes or path
        A local file, or a URL that fsspec can open.
    options : TFRecordOptions or str, optional
        The compression. A string stands for `TFRecordOptions(options)`.

    Raises
    ------
    NotFoundError
        If the file's directory does not exist.
    InvalidArgumentError
        If the options are not valid.
    """

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(options)
        self._path = as_path(path, "path")
        self._compressor = _compressor(options)
        self._flush_mode = options.flush_mode
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._file, system = _open(self._path)
        self._finish = weakref.finalize(
            self, _finish, self._file, system, self._compressor, self._pid
        )
        # A worker ends without the exit handlers of a program, and a pool may end it by a signal.
        is_worker = multiprocessing.parent_process() is not None or self._pid != _IMPORTED_IN
        self._writes_through = is_worker and not is_url(self._path)
        if is_worker:
            multiprocessing.util.Finalize(self, self._finish, exitpriority=0)

    def write(self, record: bytes | str) -> None:
        """Appends a record.

        Parameters
        ----------
        record : bytes or str
            A str is written as UTF-8.

        Raises
        ------
        InvalidArgumentError
            If the record takes more than 2 GiB, so that it could not be read back.
        FailedPreconditionError
            If the writer is closed, or was inherited through a fork.
        """
        if isinstance(record, str):
            record = record.encode()
        elif not isinstance(record, bytes | bytearray | memoryview):
            raise wrong_type("record", "bytes or a str", record)
        data = frame_record(record if type(record) is bytes else bytes(memoryview(record)))
        if len(data) > blocks.MAX_ELEMENT_BYTES:
            raise InvalidArgumentError(
                f"a record may take {blocks.MAX_ELEMENT_BYTES} bytes at most"
            )
        self._check_process()
        with self._lock:
            self._check_open()
            if self._compressor:
                data = self._compressor.compress(data)
                if self._flush_mode:
                    data += self._compressor.flush(self._flush_mode)
            self._file.write(data)
            if self._writes_through:
                self.flush()
                # That would spoil compression. Once it is begun, a cut stream is at least noticed.
                self._writes_through = not self._compressor

    def flush(self) -> None:
        """Hands the records so far to the file system. A reader of a local file then finds them.

        Raises
        ------
        FailedPreconditionError
            If the writer is closed, or was inherited through a fork.
        """
        self._check_process()
        with self._lock:
            self._check_open()
            if self._compressor:
                self._file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def close(self) -> None:
        """Completes the file. Closing again does nothing."""
        if self._pid == os.getpid():
            with self._lock:
                self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_process(self) -> None:
        # Before the lock, which a child may have inherited from a thread that it does not have.
        if self._pid != os.getpid():
            raise FailedPreconditionError(
                f"the writer of {self._path} belongs to the parent process: open one in the child"
            )

    def _check_open(self) -> None:
        if not self._finish.alive:
            raise FailedPreconditionError(f"the writer of {self._path} is closed")
