"""Trains a tiny language model on several ranks, and goes on with another number of them.

    pip install torch tokenizers huggingface_hub
    python examples/elastic_training.py

writes tar shards of text, and starts two ranks under torchrun, one of which is killed. Three ranks
then finish the epoch, and it checks that the weights have seen each packed row once. To be the
scheduler yourself, give it a folder of shards whose samples have a "txt":

    torchrun --standalone --nproc-per-node 4 examples/elastic_training.py --train FOLDER
"""

import argparse
import io
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import torch.distributed as dist
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from torch import nn

from cachecore.data import Dataset

MODEL, VOCABULARY, END_OF_TEXT = "openai-community/gpt2", 50_257, 50_256
LENGTH, WIDTH = 32, 16
ROWS_PER_STEP = 6  # of all ranks together, so that the world doesn't change the optimization
SHARDS, TEXTS_PER_SHARD = 4, 10
STEPS_PER_CHECKPOINT, KILL_AFTER_STEP = 4, 6


def write_shards(folder: Path) -> None:
    """The first paragraphs of Python's own help."""
    texts = [text for topic in topics.values() for text in topic.split("\n\n") if len(text) > 100]
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard}.tar.gz", "w:gz") as archive:
            for number in range(shard * TEXTS_PER_SHARD, (shard + 1) * TEXTS_PER_SHARD):
                member, content = tarfile.TarInfo(f"{number}.txt"), texts[number].encode()
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def rows(folder: Path) -> Dataset:
    """All that holds elements comes before the shard, and every rank runs it alike."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # from tokenizers 1 on
        tokenizer = tokenizer.compile()
    return (
        Dataset.from_tar(Dataset.list_files(folder / "*.tar*"), num_parallel_reads=2)
        .shuffle(10)
        .map(lambda sample: [*tokenizer.encode(sample["txt"].decode()).ids, END_OF_TEXT])
        .pack(LENGTH)
    )


def with_labels(row: dict) -> dict:
    """Each token is to predict the next, unless that is of another text."""
    segments = row["segment_ids"]
    goes_on = np.append((segments[1:] == segments[:-1]) & (segments[1:] > 0), False)
    return {**row, "labels": np.where(goes_on, np.roll(row["tokens"], -1), -100)}


def names_of(tokens: np.ndarray) -> list[int]:
    return [zlib.crc32(row.tobytes()) for row in tokens]


class TinyModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.attention, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, batch: dict) -> torch.Tensor:
        x, segments = self.tokens(batch["tokens"]), batch["segment_ids"]
        x = x + self.positions(batch["positions"])
        visible = (segments[:, :, None] == segments[:, None, :]).tril()  # its own text, so far
        x = x + nn.functional.scaled_dot_product_attention(*self.attention(x).chunk(3, -1), visible)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), batch["labels"].flatten())


def train(folder: Path, kill_after: int | None) -> None:
    dist.init_process_group("gloo")
    world, rank = dist.get_world_size(), dist.get_rank()
    batches = (
        rows(folder)
        .shard(world, rank, drop_remainder=True)
        .map(with_labels)
        .batch(max(ROWS_PER_STEP // world, 1))
        .prefetch(2)
        .as_torch()
    )
    torch.manual_seed(0)
    model = TinyModel()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

    parts = {"model": model, "optimizer": optimizer, "data": batches}
    path, log = folder / "checkpoint.pt", {"losses": [], "rows": []}
    if path.exists():  # Every rank loads the one state, whatever world saved it.
        checkpoint = torch.load(path)
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])
        log = checkpoint["log"]
    if rank == 0:
        print(f"{world} ranks begin after step {len(log['losses'])}", flush=True)

    def save() -> None:
        """Between two steps all ranks have taken equally many batches, so one saves for all."""
        if rank == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**states, "log": log}, path.with_suffix(".partial"))
            os.replace(path.with_suffix(".partial"), path)
        dist.barrier()

    shared = nn.parallel.DistributedDataParallel(model)
    for batch in batches:
        loss = shared(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        dist.all_gather_object(names := [[]] * world, names_of(batch["tokens"].numpy()))
        log["rows"] += [name for some in names for name in some]
        log["losses"].append(loss.item())
        if len(log["losses"]) % STEPS_PER_CHECKPOINT == 0:
            save()
        if len(log["losses"]) == kill_after and rank == world - 1:
            print(f"rank {rank} is killed after step {kill_after}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
    save()
    dist.destroy_process_group()


def torchrun(world: int, *arguments: object) -> subprocess.CompletedProcess:
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={world}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, __file__, *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.run(command, env=os.environ | loopback, stderr=subprocess.PIPE, text=True)


def demonstrate(folder: Path) -> None:
    write_shards(folder)
    epoch = rows(folder).shard(1, 0).make_iterator(epoch=0)  # A shard fixes the seeds before it.
    expected = names_of([row["tokens"] for row in epoch])

    killed = torchrun(2, "--train", folder, f"--kill-after={KILL_AFTER_STEP}")
    if "SIGKILL" not in killed.stderr:
        sys.exit(killed.stderr)
    if (resumed := torchrun(3, "--train", folder)).returncode:
        sys.exit(resumed.stderr)

    log = torch.load(folder / "checkpoint.pt")["log"]
    left_over = len(expected) - len(log["rows"])
    if left_over >= 3 or Counter(log["rows"]) != Counter(expected[: len(log["rows"])]):
        sys.exit("rows were lost or repeated")
    print(f"{len(log['rows'])} rows were trained on once each, and {left_over} filled no round")
    print(f"the loss went from {log['losses'][0]:.1f} to {log['losses'][-1]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train", type=Path, metavar="FOLDER", help="be one rank, under torchrun")
    parser.add_argument("--kill-after", type=int, metavar="STEP", help="kill the last rank there")
    arguments = parser.parse_args()
    if arguments.train is not None:
        train(arguments.train, arguments.kill_after)
        return
    with tempfile.TemporaryDirectory() as folder:
        demonstrate(Path(folder))


if __name__ == "__main__":
    main()
