"""Trains a small torch model from TFRecord shards, and survives being killed at any moment.

    python examples/resumable_training.py

writes the shards, and trains twice: straight through, and with a kill and a restart. It then
compares the weights. With `--train FOLDER` it is one such run, which resumes from FOLDER if it can.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from cachecore import data

SHARDS, RECORDS_PER_SHARD, EPOCHS = 4, 250, 3
STEPS_PER_CHECKPOINT = 10
KILL_AFTER_STEP = 45  # in the second epoch, and between two checkpoints
FEATURES = {
    "point": data.io.FixedLenFeature([2], "float32"),
    "is_inside": data.io.FixedLenFeature([], "int64"),
}


def write_shards(folder: Path) -> None:
    """Points in a square, labelled by whether they are inside a circle."""
    rng = np.random.default_rng(0)
    for shard in range(SHARDS):
        with data.io.TFRecordWriter(folder / f"{shard}.tfrecord") as writer:
            for point in rng.uniform(-1, 1, (RECORDS_PER_SHARD, 2)):
                example = {"point": point, "is_inside": point @ point < 0.6}
                writer.write(data.io.serialize_example(example))


def jitter(example: dict, rng: np.random.Generator) -> tuple:
    return example["point"] + 0.02 * rng.standard_normal(2, np.float32), example["is_inside"]


def pipeline(folder: Path) -> data.Dataset:
    files = data.Dataset.list_files(folder / "*.tfrecord", seed=1)
    return (
        data.TFRecordDataset(files, num_parallel_reads=2)
        .shuffle(200, seed=2)
        .map(lambda record: data.io.parse_single_example(record, FEATURES))
        .random_map(jitter, seed=3, num_parallel_calls=2)
        .batch(32)
        .prefetch(2)
    )


def save(checkpoint: dict, path: Path) -> None:
    """Replaces the file in one move, so that a kill leaves either the old one or the new one."""
    partial = path.with_suffix(".partial")
    torch.save(checkpoint, partial)
    os.replace(partial, path)


def train(folder: Path, pause_after: int | None = None) -> torch.nn.Module:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    batches = pipeline(folder).as_torch()

    # The data has a state just as the model and the optimizer do.
    parts = {"model": model, "optimizer": optimizer, "data": batches}
    path, step, first_epoch = folder / "checkpoint.pt", 0, 0
    if path.exists():
        checkpoint = torch.load(path)
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])
        step, first_epoch = checkpoint["step"], checkpoint["data"]["epoch"]
        print(f"resumed after step {step}, in epoch {first_epoch}")

    for _ in range(first_epoch, EPOCHS):
        for points, labels in batches:
            loss = torch.nn.functional.cross_entropy(model(points), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % STEPS_PER_CHECKPOINT == 0:
                save({"step": step} | {name: p.state_dict() for name, p in parts.items()}, path)
            if step == pause_after:
                print(f"paused after step {step}", flush=True)
                sys.stdin.read()
    return model


def demonstrate(folder: Path) -> None:
    write_shards(folder)
    expected = train(folder)
    points, labels = next(iter(pipeline(folder).unbatch().batch(1000).as_torch()))
    print(f"uninterrupted: accuracy {(expected(points).argmax(1) == labels).float().mean():.2f}")
    (folder / "checkpoint.pt").unlink()

    # The pause only makes the kill land at the same step each time.
    command = [sys.executable, __file__, "--train", folder, f"--pause-after={KILL_AFTER_STEP}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        if not run.stdout.readline().startswith("paused"):
            sys.exit("the run ended before it could be killed")
        run.kill()
    print(f"killed after step {KILL_AFTER_STEP}, with exit status {run.returncode}")

    resumed = train(folder)
    if not all(map(torch.equal, resumed.parameters(), expected.parameters())):
        sys.exit("the weights differ")
    print("the weights are the same, bit for bit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train", type=Path, metavar="FOLDER", help="make one run, in this folder")
    parser.add_argument("--pause-after", type=int, metavar="STEP", help="wait there, for a kill")
    arguments = parser.parse_args()
    if (folder := arguments.train) is None:
        with tempfile.TemporaryDirectory() as temporary:
            demonstrate(Path(temporary))
        return
    if not (folder / "checkpoint.pt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_shards(folder)
    torch.save(train(folder, arguments.pause_after).state_dict(), folder / "weights.pt")


if __name__ == "__main__":
    main()
