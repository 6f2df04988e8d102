"""A short seeded run of `fuzz.py`, which CI also makes under AddressSanitizer."""

from support import run_script


def test_damaged_input_is_parsed_or_refused():
    script = """
        from dataset.files import fuzz

        counts = fuzz.run(seed=0, rounds=3000)
        print(*sorted(outcome for outcome, count in counts.items() if count > 300))
    """
    assert run_script(script).split() == ["damaged", "incomplete", "parsed", "refused", "split"]
