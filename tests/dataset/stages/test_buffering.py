"""`cache` and `shuffle`."""

from cachecore.data import Dataset


def test_cache_keeps_only_a_whole_pass():
    calls = []
    dataset = Dataset.range(3).map(lambda x: calls.append(x) or x).cache()
    assert [list(dataset.take(2)), list(dataset.take(3)), list(dataset)] == [
        [0, 1],
        [0, 1, 2],
        [0, 1, 2],
    ]
    assert calls == [0, 1, 0, 1, 2]


def test_cache_is_not_cut_short_by_a_stale_length():
    items = [0]
    dataset = Dataset.from_iterable(items).cache()
    items += [1, 2]
    assert list(dataset) == list(dataset) == [0, 1, 2]


def test_shuffle_is_a_permutation_that_follows_its_seed():
    def passes(**options):
        dataset = Dataset.range(50).shuffle(20, **options)
        return list(dataset), list(dataset)

    first, second = passes(seed=1)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert passes(seed=1) == (first, second) != passes(seed=2)
    assert passes() != passes()
    first, second = passes(reshuffle_each_iteration=False)
    assert first == second
    # As TensorFlow 2.22 gave.
    assert list(Dataset.range(10).shuffle(10, seed=42)) == [5, 9, 6, 4, 7, 1, 2, 8, 3, 0]
