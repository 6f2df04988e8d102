"""Options are checked and merged, and `deterministic` and `ram_budget` work."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, eventually

from cachecore.data import AUTOTUNE, Dataset, Options, TextLineDataset, experimental
from cachecore.errors import InvalidArgumentError

POOL = ThreadPoolExecutor(2)


def options(**settings):
    made = Options()
    for name, value in settings.items():
        setattr(made.autotune if name == "ram_budget" else made, name, value)
    return made


SLOPPY = options(deterministic=False)
PARALLEL = {
    "map": lambda ds, f, **order: ds.map(f, 2, **order),
    "executor": lambda ds, f, **order: ds.map(f, 2, executor=POOL, chunk_size=1, **order),
    "interleave": lambda ds, f, **order: ds.interleave(
        lambda x: Dataset.from_tensors(x).map(f), 2, 1, 2, **order
    ),
    "inner": lambda ds, f, **order: ds.take(1).flat_map(lambda _: ds.map(f, 2, **order)),
}


def order_given(build, patience):
    """The order of 0 and 1, where 0 is held back until something is delivered, or for so long."""
    delivered = threading.Event()

    def hold_back(x):
        if x == 0:
            delivered.wait(patience)
        return x

    return [delivered.set() or x for x in build(hold_back)]


@pytest.mark.parametrize("stage", PARALLEL.values(), ids=PARALLEL)
def test_deterministic_reaches_stages_before_and_after(stage):
    two = Dataset.range(2)
    assert order_given(lambda f: stage(two, f).with_options(SLOPPY), PATIENCE) == [1, 0]
    assert order_given(lambda f: stage(two.with_options(SLOPPY), f), PATIENCE) == [1, 0]


@pytest.mark.parametrize("stage", PARALLEL.values(), ids=PARALLEL)
def test_a_stages_own_choice_and_later_options_win(stage):
    two, strict = Dataset.range(2).with_options(SLOPPY), options(deterministic=True)
    assert order_given(lambda f: stage(two, f, deterministic=True), 0.05) == [0, 1]
    assert order_given(lambda f: stage(two, f).with_options(strict), 0.05) == [0, 1]
    own = order_given(lambda f: stage(two, f, deterministic=False).with_options(strict), PATIENCE)
    assert own == [1, 0]


@pytest.mark.parametrize(("budgets", "grows"), [([1], False), ([1, None], False), ([1, 0], True)])
def test_the_last_ram_budget_that_is_set_bounds_read_ahead(budgets, grows):
    made, ahead = [], []
    dataset = Dataset.range(10**9).map(lambda x: made.append(x) or b"text")
    for budget in budgets:
        dataset = dataset.with_options(options(ram_budget=budget))
    with iter(dataset.prefetch(AUTOTUNE)) as iterator:

        def is_far_ahead():
            next(iterator)
            ahead.append(len(made) - len(ahead))
            return ahead[-1] > 10

        if grows:
            eventually(lambda: any(is_far_ahead() for _ in range(500)))
        else:
            assert not any(is_far_ahead() for _ in range(1000))


def test_a_file_cache_is_filled_in_order(tmp_path):
    def build(f):
        return Dataset.range(2).map(f, 2, False).cache(tmp_path / "c").with_options(SLOPPY)

    assert order_given(build, 0.05) == [0, 1]


def test_files_that_are_read_out_of_order_still_resume(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("\n".join(f"{name}{n}" for n in range(50)))
    lines = TextLineDataset(sorted(tmp_path.iterdir()), num_parallel_reads=2)
    with iter(lines.with_options(SLOPPY)) as first, iter(lines.with_options(SLOPPY)) as second:
        found = [next(first) for _ in range(30)]
        second.load_state_dict(first.state_dict())
        assert sorted([*found, *second]) == sorted(lines)


def test_options_are_copied_merged_and_then_frozen():
    given = options(deterministic=False, ram_budget=5)
    left = Dataset.range(3).with_options(given)
    given.autotune.ram_budget = 6
    right = Dataset.range(3).with_options(options(experimental_deterministic=True))
    merged = pickle.loads(pickle.dumps(Dataset.zip(left, right).batch(2))).options()
    assert merged == options(deterministic=True, ram_budget=5) == left.options().merge(merged)
    assert pickle.loads(pickle.dumps(merged)) == merged != Dataset.range(3).options() == Options()
    with pytest.raises(InvalidArgumentError, match="use with_options"):
        merged.autotune.ram_budget = 1


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"determinstic": False}, AttributeError),
        ({"deterministic": 0}, TypeError),
        ({"ram_budget": 1.5}, TypeError),
        ({"ram_budget": -1}, InvalidArgumentError),
        ({"autotune": True}, TypeError),
        ({"threading": experimental.AutotuneOptions()}, TypeError),
    ],
)
def test_a_bad_setting_is_named(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        options(**settings)
