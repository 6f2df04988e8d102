"""A KeyboardInterrupt at any moment of a call leaves nothing to the collector."""

import pytest
from marks import needs_signals
from support import run_script

# The callbacks are written in C, so that no interrupt can land in one of them.
CALLS = {
    "step": "CapturedFunction(work).run(ctx, [])",
    "nested step": "CapturedFunction(lambda: CapturedFunction(work).run(ctx, [])).run(ctx, [])",
    "generator": "list(CapturedFunction(lambda: (work() for _ in 'ab')).run(ctx, []))",
    "handle cache": "cache.run('f', [], {'n': len(built)}); cache.clear()",
}


@needs_signals
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_what_a_call_built_is_disposed_when_it_ends(call):
    output = run_script(f"""
        import functools, gc, random, signal, sys
        from cachecore import *

        built, disposed, steps, delays = [], [], [], random.Random(0)
        ctx, create = IteratorContext(), functools.partial(built.append, None)
        ctx.lib.register("f", functools.partial(functools.partial, dict), dispose=disposed.append)
        cache = FunctionHandleCache(ctx.lib, maxsize=1)

        def work():
            steps.append(current_step())  # So that dropping the step can't be what cleans it.
            steps[-1].container.lookup_or_create("resource", create, disposed.append)

        def interrupt(_, frame):
            if is_armed:
                raise KeyboardInterrupt

        gc.disable()
        sys.unraisablehook = id  # An interrupt may land in a weak reference's callback.
        signal.signal(signal.SIGALRM, interrupt)
        interrupts = late = 0
        while interrupts < 1000:
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-6, 1e-4))
                for _ in range(100):
                    {call}
                is_armed = False
            except KeyboardInterrupt:
                interrupts += 1
            cache.clear()
            stats = ctx.lib.stats()
            late += len(built) + stats.misses - stats.build_failures != len(disposed)
            late += any(step.container.stats().entries for step in steps)
            steps.clear()
        print(late, len(disposed) > 100)
    """)
    assert output == "0 True\n"
