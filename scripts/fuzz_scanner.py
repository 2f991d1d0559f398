"""Feeds the JSON scanner mutated files, with bounds checks on, and holds what it accepts against `json`.

    python scripts/fuzz_scanner.py [--seconds 60] [--seed 0] [FILE ...]

Each FILE, a small COCO file, is one more starting point.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
import time
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.scanning import BOX_KEYS, SCHEMA, SEEDS, check_any_bytes, mutated

BLOCK_SIZES = (16, 64, 256, 1 << 20)  # small ones put cuts inside strings and nested values
CORPUS_LIMIT = 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    chance = random.Random(options.seed)
    corpus = [*SEEDS, *(path.read_bytes() for path in options.files)]
    tried = accepted = 0
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        content, block_bytes = mutated(chance.choice(corpus), chance), chance.choice(BLOCK_SIZES)
        keys = chance.choice([BOX_KEYS, tuple(SCHEMA)])  # what is not read is skipped, by other code
        tried += 1
        try:
            is_accepted = check_any_bytes(content, keys, block_bytes=block_bytes, threads=1)
        except Exception:
            print(f"Failed in blocks of {block_bytes} bytes on {content!r}")
            raise
        accepted += is_accepted
        if is_accepted and len(corpus) < CORPUS_LIMIT:
            corpus.append(content)  # so that mutations build on each other
    print(f"{tried:,} inputs: {accepted:,} read as json reads them, the rest declined; no fault")


if __name__ == "__main__":
    main()
