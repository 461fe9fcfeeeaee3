"""Small simulated data for tests."""

from pathlib import Path

import numpy as np
import polars as pl

EXAMPLES = Path(__file__).parent.parent / "examples"


def frame(users):
    """From `{user: {item: rating}}`, or from `{user: [items]}` for clicks."""
    if all(isinstance(row, dict) for row in users.values()):
        rows = [(user, item, float(rating)) for user, row in users.items() for item, rating in row.items()]
        return pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    return pl.DataFrame(
        [(user, item) for user, row in users.items() for item in row], ["user", "item"], orient="row"
    )


def random_users(seed, users=9, items=8, density=0.6, values=(1, 2, 3, 4, 5)):
    random = np.random.default_rng(seed)
    table = {
        user: {item: float(random.choice(values)) for item in range(items) if random.random() < density}
        for user in range(users)
    }
    return {user: row for user, row in table.items() if row}


def films(clicks=False):
    ratings = pl.read_csv(EXAMPLES / "films.csv").rename({"film": "item"})
    return ratings.select("user", "item") if clicks else ratings.select("user", "item", "rating")
