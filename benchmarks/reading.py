"""From a CSV file, or a folder of them, to a sparse matrix, against pandas: `python -m benchmarks.reading [10M]`.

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

LAYOUTS = ("by user", "shuffled", "folder")
TARGET = 1
FILES_IN_A_FOLDER = 100
WARM_UP_RATINGS = 2_000_000


def with_pandas(path: Path) -> int:
    import pandas as pd
    from scipy.sparse import csr_matrix

    frame = pd.concat(map(pd.read_csv, sorted(path.iterdir()))) if path.is_dir() else pd.read_csv(path)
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


def prepare(ratings: int, text_ids: bool, layout: str) -> Path:
    if layout == "by user":
        return cached(ratings, text_ids)
    path = CACHE / f"simulated-{ratings}{'-text' * text_ids}-{layout}{'.csv' * (layout == 'shuffled')}"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    shuffled = generate(ratings, text_ids).sample(fraction=1, shuffle=True, seed=0)
    if layout == "shuffled":
        write(shuffled, path)
        return path
    partial = path.with_name(f"partial-{path.name}")
    partial.mkdir(exist_ok=True)
    for number, part in enumerate(shuffled.iter_slices(ratings // FILES_IN_A_FOLDER)):
        part.write_csv(partial / f"{number:03}.csv")
    return partial.replace(path)


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=count_of, nargs="?", default="10M")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--ids", choices=["integer", "text"], help="default: both")
    parser.add_argument("--layout", choices=LAYOUTS, help="default: all")
    arguments = parser.parse_args()
    print("ids,layout,pandas_s,simfuse_s,speed_up,target,pandas_gb,simfuse_gb")
    for ids in [arguments.ids] if arguments.ids else ["integer", "text"]:
        for layout in [arguments.layout] if arguments.layout else LAYOUTS:
            with process() as maker:
                small = maker.submit(
                    prepare, min(WARM_UP_RATINGS, arguments.ratings), False, "by user"
                ).result()
                path = maker.submit(prepare, arguments.ratings, ids == "text", layout).result()
            with process() as theirs, process() as ours:
                sides = ((theirs, with_pandas), (ours, with_simfuse))
                runs = [
                    [side.submit(measure, reader, file).result() for side, reader in sides]
                    for file in [small] + [path] * arguments.repeats
                ][1:]
            assert {count for run in runs for _, count, _ in run} == {arguments.ratings}
            slow, fast = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
            peaks = ",".join(f"{peak:.2f}" for _, _, peak in runs[-1])
            print(f"{ids},{layout},{slow:.2f},{fast:.2f},{slow / fast:.1f},{TARGET},{peaks}", flush=True)


if __name__ == "__main__":
    main()
