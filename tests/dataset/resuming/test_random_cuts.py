"""Random pipelines, cut at random points, against their uninterrupted runs."""

import json
import os
import pickle
import subprocess
import sys

import pytest
from dataset.resuming import conserving_pipelines, random_pipelines
from dataset.resuming.conserving_pipelines import EVERY
from dataset.resuming.random_pipelines import LIMIT, build, cuts, outcomes, resumed
from support import child_environment


def test_each_element_comes_once_across_ranks_killed_workers_interrupts_and_resumes(tmp_path):
    conserving_pipelines.write_parts(tmp_path)
    seeds = range(120)
    ranks = [
        subprocess.Popen(
            [sys.executable, conserving_pipelines.__file__, tmp_path, *map(str, [2, rank, *seeds])],
            stdout=subprocess.PIPE,
            env={**child_environment(), "PYTHONHASHSEED": str(rank)},
        )
        for rank in range(2)
    ]
    try:
        outputs = [json.loads(rank.communicate(timeout=100)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for seed in seeds:
        assert sorted(x for found, _ in outputs for x in found[seed]) == EVERY, seed
    faults = {fault for _, some in outputs for fault in some}
    assert faults >= {"KeyboardInterrupt", "BrokenExecutor"}
    assert "BrokenProcessPool" in faults or not hasattr(os, "fork")


def test_states_resume_in_another_process_with_other_threads():
    jobs, expected = [], []
    for seed in [*range(60), *range(120, 140)]:
        found, states = cuts(seed, seed % 3)
        for position, state in states.items():
            jobs.append((seed, (seed + 1 + position % 2) % 3, state, LIMIT - position))
            expected.append(found[position:])
    assert sum(map(len, expected)) > 2000
    in_states = {each["stage"] for _, _, state, _ in jobs for each in state["readers"]}
    assert in_states >= {
        *("bucket_by_sequence_length", "choose_from_datasets", "counter", "random", "rebatch"),
        *("rejection_resample", "sample_from_datasets", "window", "with_options", "pack"),
    }
    done = subprocess.run(
        [sys.executable, random_pipelines.__file__],
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        env=child_environment(),
        timeout=100,
        check=True,
    )
    assert json.loads(done.stdout) == expected


@pytest.mark.parametrize("seed", range(60, 80))
def test_state_of_a_resumed_pass_resumes_too(seed):
    found, states = cuts(seed, 1)
    for more, (position, state) in enumerate(list(states.items())[:4]):
        with iter(build(seed, more % 3)) as iterator:
            iterator.load_state_dict(state)
            position += len(outcomes(iterator, more))
            state = iterator.state_dict()
        assert resumed(seed, 2, state, LIMIT - position) == found[position:]


@pytest.mark.parametrize("seed", range(80, 120))
def test_threads_epoch_zero_the_profile_and_states_change_no_element(seed):
    expected = outcomes(iter(build(seed, 0, unseeded=False)), LIMIT)
    dataset, found = build(seed, 1, unseeded=False), []
    outcomes(iter(dataset), 3)
    with dataset.make_iterator(epoch=0, profile=True) as iterator:
        for _ in range(0, LIMIT, 10):
            found += outcomes(iterator, 10)
            iterator.state_dict()
    assert found == expected
