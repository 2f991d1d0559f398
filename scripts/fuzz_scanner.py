"""Feeds the scanners mutated files, with bounds checks on, and checks all that they accept.

    python scripts/fuzz_scanner.py [--seconds 60] [--seed 0] [FILE ...]

Each FILE, a small COCO file, is one more starting point.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support import scanning

BLOCK_SIZES = (16, 64, 256, 1 << 20)  # small ones put cuts inside strings and nested values
CORPUS_LIMIT = 5_000


def try_json(content: bytes, chance: random.Random) -> bool:
    keys = chance.choice(
        [scanning.BOX_KEYS, tuple(scanning.SCHEMA)]
    )  # what is not read is skipped, by other code
    return scanning.check_any_bytes(content, keys, block_bytes=chance.choice(BLOCK_SIZES), threads=1)


def try_rows(content: bytes, chance: random.Random) -> bool:
    cut = chance.choice([len(content), chance.randrange(len(content) + 1)])  # into two files
    return scanning.check_any_rows([content[:cut], content[cut:]], commas=chance.random() < 0.5)


def try_cells(content: bytes, chance: random.Random) -> bool:
    return scanning.check_any_cells(content, block_bytes=chance.choice(BLOCK_SIZES))


def as_file(name: str, check: Callable[[Path], bool], content: bytes, chance: random.Random) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        return check(Path(folder, name))


def fuzz(
    check: Callable[..., bool], corpus: list[bytes], pieces: list[bytes], seconds: float, seed: int
) -> str:
    chance = random.Random(seed)
    for content in corpus:  # compiling takes none of the time
        check(content, chance)
    deadline = time.monotonic() + seconds
    tried = accepted = 0
    while time.monotonic() < deadline:
        content = scanning.mutated(chance.choice(corpus), chance, pieces)
        tried += 1
        try:
            is_accepted = check(content, chance)
        except Exception:
            print(f"Failed on input {tried:,}: {content!r}")
            raise
        accepted += is_accepted
        if is_accepted and len(corpus) < CORPUS_LIMIT:
            corpus.append(content)  # so that mutations build on each other
    return f"{tried:,} inputs: {accepted:,} read as the general reader does, the rest declined; no fault"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    files, some_bytes = [path.read_bytes() for path in options.files], [bytes([n]) for n in (0, 1, 6, 255)]
    kinds = {
        "JSON": (try_json, [*scanning.SEEDS, *files], scanning.PIECES),
        "rows": (try_rows, scanning.ROW_SEEDS, scanning.ROW_PIECES),
        "cells": (try_cells, scanning.CELL_SEEDS, scanning.CELL_PIECES),
        "tables": (
            partial(as_file, "a.csv", scanning.check_any_table),
            scanning.CELL_SEEDS,
            scanning.CELL_PIECES,
        ),
        "JPEG": (partial(as_file, "a.jpg", scanning.check_any_jpeg), scanning.jpeg_seeds(), some_bytes),
    }
    for name, (check, seeds, pieces) in kinds.items():
        print(
            f"{name},",
            fuzz(check, list(seeds), pieces, options.seconds / len(kinds), options.seed),
            flush=True,
        )


if __name__ == "__main__":
    main()
