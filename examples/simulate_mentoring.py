"""Writes mentoring-people.csv and mentoring-choices.csv. The people and their choices are simulated."""

from pathlib import Path

import numpy as np
import polars as pl

MENTEES, MENTORS = 14, 6


def main() -> None:
    random, folder = np.random.default_rng(0), Path(__file__).parent
    names = [f"mentee{number:02}" for number in range(1, MENTEES + 1)]
    names += [f"mentor{number}" for number in range(1, MENTORS + 1)]
    mentor = np.arange(len(names)) >= MENTEES
    capacity = np.where(mentor, 2, 1)
    group = np.where(mentor, "mentor", "mentee")
    pl.DataFrame({"user": names, "group": group, "capacity": capacity}).write_csv(
        folder / "mentoring-people.csv"
    )

    interests = random.normal(size=(len(names), 3))
    liking = interests @ interests.T + random.normal(size=len(names)) + random.normal(size=(len(names),) * 2)
    choices = [
        (names[person], names[other], rank)
        for person in range(len(names))
        if person != MENTEES - 1  # one mentee never sent their form in
        for rank, other in enumerate(
            np.argsort(np.where(mentor == mentor[person], np.inf, -liking[person]))[:3], 1
        )
    ]
    pl.DataFrame(choices, ["user", "item", "rank"], orient="row").write_csv(folder / "mentoring-choices.csv")


if __name__ == "__main__":
    main()
