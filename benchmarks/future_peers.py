"""The default model beside RecTools' SASRec and Cornac's TIFU-KNN, on the splits of `future_accuracy`.

python -m benchmarks.future_peers [--peer sasrec] [--data ml-1m] [--minutes 20]

SIMFUSE_SEQUENCE_PYTHON names a Python that has benchmarks/sequence-peers.txt installed. Each side is timed from
events in memory to lists in memory, one after the other, and both are scored on the same users.

SASRec has the full softmax, 64 factors and two blocks, with the sequence lengths and dropout of Kang and McAuley
(2018). Its best epoch is chosen on each user's second last event. TIFU-KNN needs about 10 GB on Ta-Feng, and is
scored on as many users, in random order, as it lists for within the limit.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl

import simfuse as sf
from benchmarks.future_accuracy import TRAINING_SHARE, clicks, judge
from benchmarks.markdown import seconds
from simfuse.runtime.executor import using
from simfuse.runtime.machine import core_count

N = 10
RUNS = {
    "amazon-beauty": ("sasrec", {"length": 50, "dropout": 0.5}),
    "ml-1m": ("sasrec", {"length": 200, "dropout": 0.2}),
    "ta-feng": ("tifu-knn", {}),
}


def next_item_split(events: pl.DataFrame) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """What both sides are given, and for each kind of list the pairs that it should hold."""
    events, from_end = events.sort("user", "time"), pl.int_range(pl.len()).reverse().over("user")
    given = {"train": events.filter(from_end >= 2), "validation": events.filter(from_end == 1)}
    return given, {"new": events.filter(from_end == 0)}


def time_split(events: pl.DataFrame) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    before = pl.col("time") <= events["time"].quantile(TRAINING_SHARE, "lower")
    train, future = events.filter(before), events.filter(~before)
    return {"train": train}, {"new": future.join(train, on=["user", "item"], how="anti"), "all": future}


def run_simfuse(given: dict[str, pl.DataFrame], users: pl.Series, kinds: list[str]) -> tuple[dict, dict]:
    """Its times, and each kind of list."""
    started = time.perf_counter()
    model = sf.fit(given["train"])
    fitted = time.perf_counter()
    aim = "soon"
    if "validation" in given:
        model.update(given["validation"])
        aim = "next"
    lists = {kind: model.recommend(users, N, aim=aim, include_seen=kind == "all") for kind in kinds}
    return {"fit": fitted - started, "lists": time.perf_counter() - fitted}, lists


def run_peer(peer: str, given: dict[str, pl.DataFrame], settings: dict, folder: Path) -> dict:
    for name, frame in given.items():
        frame.write_csv(folder / f"{name}.csv")
    (folder / "settings.json").write_text(json.dumps(settings))
    limits = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(settings["threads"])
    )
    command = [os.environ["SIMFUSE_SEQUENCE_PYTHON"], "-m", "benchmarks.future_theirs", peer, str(folder)]
    subprocess.run(command, env=os.environ | limits, check=True)
    return json.loads((folder / "report.json").read_text())


def compare(name: str, events: pl.DataFrame, minutes: float, threads: int, **changes: float) -> None:
    peer, settings = RUNS[name]
    given, wanted = next_item_split(events) if peer == "sasrec" else time_split(events)
    users = (
        pl.concat(wanted.values())
        .select("user")
        .unique()
        .sort("user")
        .sample(fraction=1, shuffle=True, seed=0)
    )
    settings = settings | {key: value for key, value in changes.items() if key in settings and value}
    run_simfuse(given, users["user"], list(wanted))  # loads the kernels
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        report = run_peer(
            peer, given | {"users": users}, settings | {"seconds": 60 * minutes, "threads": threads}, folder
        )
        listed = pl.read_csv(folder / "users.csv")["user"]
        rows = {
            label: (report, {kind: pl.read_csv(folder / f"{label}.{kind}.csv") for kind in wanted})
            for label in report["names"]
        }
    rows["simfuse"] = run_simfuse(given, listed, list(wanted))

    print(f"\n{name}: {len(listed):,} of {len(users):,} users, on {threads} threads.")
    print(f"{peer} {settings or 'with its defaults'}: {report['note']}.\n")
    header = ["model", "fit", "lists", *(f"recall / nDCG at {N}, {kind} items" for kind in wanted)]
    print("|", " | ".join(header), "|\n|", " | ".join(["---"] * len(header)), "|")
    for label, (times, lists) in rows.items():
        cells = [label, seconds(times["fit"]), seconds(times["lists"])]
        for kind, pairs in wanted.items():
            found = judge(lists[kind], pairs.filter(pl.col("user").is_in(listed.implode())), N)
            cells.append(f"{found['recall']:.4f} / {found['ndcg']:.4f}")
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", choices=["sasrec", "tifu-knn"])
    parser.add_argument("--data", choices=RUNS)
    parser.add_argument("--minutes", type=float, default=20, help="the peer's time limit on each data set")
    parser.add_argument("--threads", type=int, default=core_count())
    parser.add_argument(
        "--length", type=int, help="SASRec's longest sequence; a shorter one buys more epochs"
    )
    parser.add_argument("--users", type=int, help="keep only this many users, for a quick check")
    arguments = parser.parse_args()
    names = [
        name
        for name, (peer, _) in RUNS.items()
        if arguments.peer in (None, peer) and arguments.data in (None, name)
    ]
    if not names:
        parser.error(f"{arguments.peer} does not run on {arguments.data}")
    for name in names:
        events = clicks(name).with_columns(pl.col("time").cast(pl.Int64))
        if arguments.users:
            events = events.filter(pl.col("user").rank("dense") <= arguments.users)
        with using(arguments.threads):
            compare(name, events, arguments.minutes, arguments.threads, length=arguments.length)


if __name__ == "__main__":
    main()
