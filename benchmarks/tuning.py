"""What an 11 × 11 grid of λ and δ costs, counted in evaluations of one setting on the same three folds.

python -m benchmarks.tuning DATA [--feedback implicit]
"""

import argparse
import time

import numpy as np

import simfuse as sf

TENTHS = np.linspace(0, 1, 11)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--feedback")
    arguments = parser.parse_args()
    ratings = sf.read(arguments.data, feedback=arguments.feedback)
    sf.evaluate(ratings, "sf2", test_share=0.01, list_users=10)  # loads the kernels
    grid = seconds(
        lambda: sf.tune("sf2", ratings, grid={"user_weight": TENTHS, "smoothing": TENTHS}, folds=3)
    )
    for name, work in {
        "evaluate": lambda: sf.evaluate(ratings, "sf2", folds=3),
        "tune with one trial": lambda: sf.tune("sf2", ratings, trials=1, folds=3),
    }.items():
        one = seconds(work)
        print(f"{name}: {one:.2f} s; the grid takes {grid:.2f} s, or {grid / one:.2f} times that")


if __name__ == "__main__":
    main()
