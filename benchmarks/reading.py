"""From a CSV file to a sparse matrix, against pandas: `python -m benchmarks.reading [10M]`.

Each side runs in a process of its own, in turns, after its imports and a warm-up on a smaller file.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.generate import CACHE, cached, count_of, generate, write

TARGET = 2


def with_pandas(path: Path) -> int:
    import pandas as pd
    from scipy.sparse import csr_matrix

    frame = pd.read_csv(path)
    users, items = (pd.factorize(frame[axis])[0] for axis in ("user", "item"))
    return csr_matrix((frame["rating"].to_numpy(), (users, items))).nnz


def with_simfuse(path: Path) -> int:
    import simfuse

    return len(simfuse.read(path))


def measure(reader, path: Path) -> tuple[float, int, float]:
    """Seconds, ratings read, and the process's peak memory in GB."""
    started = time.perf_counter()
    count = reader(path)
    return time.perf_counter() - started, count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def prepare(ratings: int, text_ids: bool, shuffled: bool) -> Path:
    if not shuffled:
        return cached(ratings, text_ids)
    path = CACHE / f"simulated-{ratings}{'-text' * text_ids}-shuffled.csv"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        write(generate(ratings, text_ids).sample(fraction=1, shuffle=True, seed=0), path)
    return path


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=count_of, nargs="?", default="10M")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--ids", choices=["integer", "text"], help="default: both")
    arguments = parser.parse_args()
    print("ids,order,pandas_s,simfuse_s,speed_up,target,pandas_gb,simfuse_gb")
    for ids in [arguments.ids] if arguments.ids else ["integer", "text"]:
        for order in ("by user", "shuffled"):
            with process() as maker:
                small = maker.submit(prepare, 2_000_000, False, False).result()
                path = maker.submit(prepare, arguments.ratings, ids == "text", order == "shuffled").result()
            with process() as theirs, process() as ours:
                sides = ((theirs, with_pandas), (ours, with_simfuse))
                runs = [
                    [side.submit(measure, reader, file).result() for side, reader in sides]
                    for file in [small] + [path] * arguments.repeats
                ][1:]
            assert {count for run in runs for _, count, _ in run} == {arguments.ratings}
            slow, fast = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
            peaks = ",".join(f"{peak:.2f}" for _, _, peak in runs[-1])
            print(f"{ids},{order},{slow:.2f},{fast:.2f},{slow / fast:.1f},{TARGET},{peaks}", flush=True)


if __name__ == "__main__":
    main()
