"""A short seeded run of `fuzz.py`, which CI also makes under AddressSanitizer."""

from support import run_script


def test_damaged_input_is_parsed_or_refused():
    run_script("""
        from tf import fuzz

        counts = fuzz.run(seed=0, rounds=600)
        assert len(counts) in (14, 16) and min(counts.values()) > 10, counts
    """)
