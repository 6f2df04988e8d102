"""Ctrl-C while work is handed to one of cachecore's threads must not stop later work."""

from support import needs_signals, run_script


@needs_signals
def test_an_interrupt_leaves_no_lock_held():
    run_script("""
        import contextlib, signal, threading
        from cachecore._threads import _Lane, background_thread, worker_threads
        from support import Background

        armed = []

        def interrupt(*_):
            if armed:
                armed.clear()
                raise KeyboardInterrupt

        # Python's own Thread.start does not survive every interrupt.
        background_thread().submit(int)
        _Lane._have_one_free = _Lane._put = lambda *_: None
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for _ in range(1000):
            with contextlib.suppress(KeyboardInterrupt):
                armed.append(True)
                while True:
                    background_thread().submit(int)
                    worker_threads.submit(int)
        signal.setitimer(signal.ITIMER_REAL, 0)
        for threads in background_thread(), worker_threads:
            Background(threads.submit, int).result()
    """)


def test_the_background_thread_starts_after_its_start_was_interrupted():
    run_script("""
        import contextlib, threading
        from cachecore._threads import background_thread
        from support import PATIENCE

        def interrupted(thread):
            threading.Thread.start = start
            raise KeyboardInterrupt

        start, threading.Thread.start = threading.Thread.start, interrupted
        with contextlib.suppress(KeyboardInterrupt):
            background_thread().submit(int)
        ran = threading.Event()
        background_thread().submit(ran.set)
        assert ran.wait(PATIENCE)
    """)
