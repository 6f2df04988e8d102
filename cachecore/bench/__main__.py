"""The command line of `cachecore-bench`."""

import argparse
import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cachecore.bench import _compare, _replay, _results, _runner, _terminal
from cachecore.bench._model import BenchError

_PROGRAM = "cachecore-bench"
_MOST_THREADS = 256
_LARGEST_SIZE = 10**12


class _Terminated(BaseException):
    """What SIGTERM raises, as Ctrl-C raises KeyboardInterrupt. It holds the exit status."""


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if a case could not be measured, or 2 for bad input."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a narrow encoding must not cost a whole run
    try:
        with _unwinding_on_sigterm():
            match arguments:
                case ["replay", *rest]:
                    return _run_replay(rest)
                case ["compare", *rest]:
                    return _run_compare(rest)
                case _:
                    return _run_cases(arguments)
    except BenchError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        print(f"{_PROGRAM}: interrupted", file=sys.stderr)
        return 130
    except _Terminated as stop:
        print(f"{_PROGRAM}: terminated", file=sys.stderr)
        return int(stop.args[0])
    # Names from a file may hold line breaks, or codes that a terminal would obey.
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in message)
    print(f"{_PROGRAM}: {shown}", file=sys.stderr)
    return 2


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second one must not cut the cleaning up short.
    raise _Terminated(128 + number)


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default the process would end at once, and leave its children and folders behind."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # No nohup.
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _terminate) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _run_cases(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        _PROGRAM,
        description="Measures cachecore beside the peers that are installed.",
        epilog=f"Also: '{_PROGRAM} replay FILE' shows hit rate by size on a log of your keys, "
        f"and '{_PROGRAM} compare OLD.json NEW.json' the change between two runs.",
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name, or a pattern such as 'lru-*'")
    add("--list", action="store_true", help="list the cases")
    add("--quick", action="store_true", help="fewer rounds; with no CASE, only the main cases")
    add("--threads", type=_threads, metavar="N", help="run the hit and cold-key cases on N threads")
    add("--json", type=Path, metavar="FILE", help="save every sample, with machine and versions")
    add("--plot", type=Path, metavar="FILE", help="draw a chart (needs matplotlib)")
    options = parser.parse_intermixed_args(arguments)
    if options.list:
        _terminal.show_cases()
        return 0
    cases = _runner.select(options.cases, options.quick)
    if options.threads and not any(case.threads for case in cases):
        raise BenchError("--threads applies to none of these cases")
    _check_writable(options.json)
    _check_plottable(options.plot)
    run = _runner.run_cases(cases, options.quick, options.threads, _terminal.track)
    try:  # saved first, since a closed pipe ends the process, and shown even if saving fails
        if options.json and run.results:
            _results.save(run, options.json)
        if options.plot and run.results:
            from cachecore.bench._plot import plot_results

            plot_results(run.results, f"{run.python} on {run.machine}", options.plot)
    finally:
        _terminal.show_run(run)
    return 1 if run.failed or not run.results else 0


def _run_replay(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{_PROGRAM} replay", description="Shows hit rate by cache size on a log of your keys."
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="one key a line, gzipped or not; - is standard input")
    add(
        "--columns",
        type=_columns,
        default=["key"],
        metavar="NAME,NAME,...",
        help="what a line has, between spaces or commas: the key, its value's size in bytes, "
        "its build time in seconds, and any other",
    )
    add("--sizes", type=_sizes, metavar="N,N,...", help="default: 1%% to 50%% of what there is")
    add("--encoding", default="utf-8-sig", help="default: UTF-8, which suits 8-bit code pages too")
    add("--plot", type=Path, metavar="FILE", help="draw a chart (needs matplotlib)")
    options = parser.parse_args(arguments)
    _check_plottable(options.plot)
    log = _replay.read_log(options.file, options.encoding, options.columns)
    sizes = options.sizes or _replay.default_sizes(log)
    rates, seconds = _replay.replay(log, sizes)
    _replay.show_replay(log, sizes, rates, seconds)
    if options.plot:
        from cachecore.bench._plot import plot_hit_rates

        unit = "entries" if log.sizes is None else "bytes"
        plot_hit_rates(sizes, unit, rates, Path(log.name).name, options.plot)
    return 0


def _run_compare(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{_PROGRAM} compare", description="Shows the change in each ratio between two runs."
    )
    parser.add_argument("old", type=Path, metavar="OLD.json")
    parser.add_argument("new", type=Path, metavar="NEW.json")
    options = parser.parse_args(arguments)
    _compare.show_comparison(_results.load(options.old), _results.load(options.new))
    return 0


def _whole_number(text: str, most: int) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most}")
    return int(text)


def _threads(text: str) -> int:
    return _whole_number(text, _MOST_THREADS)


def _sizes(text: str) -> list[int]:
    return sorted({_whole_number(part, _LARGEST_SIZE) for part in text.split(",")})


def _columns(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    named = [name for name in names if name != "other"]
    if "key" not in names or not {*names} <= {*_replay.COLUMNS} or len({*named}) < len(named):
        raise argparse.ArgumentTypeError(
            f"{text!r} needs key, and may have bytes and seconds once each, and other"
        )
    return names


def _check_writable(path: Path | None) -> None:
    """Finds out before the minutes of measuring, and without touching the file."""
    if path is None:
        return
    if path.is_dir():
        raise BenchError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise BenchError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BenchError(f"cannot write {path}: permission denied")


def _check_plottable(path: Path | None) -> None:
    if path is None:
        return
    _check_writable(path)
    try:
        from cachecore.bench._plot import check_format
    except ModuleNotFoundError as error:
        raise BenchError(f"--plot needs {error.name}: pip install matplotlib") from None
    check_format(path)


if __name__ == "__main__":
    sys.exit(main())
