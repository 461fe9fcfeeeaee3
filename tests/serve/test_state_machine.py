"""Random events, hides, undos, merges, deletions, refits, exports and new sources, held to plain dictionaries."""

import os
import random

import polars as pl
import pytest

from simfuse.serve.state.copies import exported

USERS = [f"user-{number}" for number in range(5)]
ITEMS = [f"item-{number}" for number in range(4)]
STEPS = 60
SEEDS = int(os.environ.get("SIMFUSE_SEEDS", "1"))  # more, to search


class Machine:
    """`values` and `hidden` are what the server should hold. `rows` is the site's own table, which is its source."""

    def __init__(self, start, state, value, timed, seed):
        self.start, self.state, self.value, self.timed = start, state, value, timed
        self.chance, self.path = random.Random(seed), state.with_name("source.parquet")
        self.values, self.hidden, self.rows, self.clock = {}, {}, [], 1_700_000_000
        for _ in range(8):
            self.rows.append(self.new_event())
        self.outsider()
        self.restart()

    def pair(self):
        return self.chance.choice(USERS), self.chance.choice(ITEMS)

    def new_event(self, pair=None):
        pair, value = pair or self.pair(), self.chance.randint(1, 5)
        self.clock += self.chance.randint(1, 50_000)
        so_far = self.values.get(pair, (0, 0))[1] if self.value == "quantity" else 0
        self.values[pair] = self.clock, so_far + value
        return {"user": pair[0], "item": pair[1], self.value: value, "time": self.clock}

    def post(self, path, body):
        self.http.post(path, json=body).raise_for_status()

    def event(self):
        event = self.new_event()
        self.post("/events", [event])
        # A site that kept only some of a pair's untimed ratings could not say which is the latest.
        if self.chance.random() < 0.6 or (self.value == "rating" and not self.timed):
            self.rows.append(event)

    def hide(self):
        (user, item), name = self.pair(), self.chance.choice(["hide", "unhide"])
        self.clock += 1
        self.post("/events", [{"user": user, "item": item, "event": name, "time": self.clock}])
        self.hidden[user, item] = self.clock, name == "hide"

    def undo(self):
        user, item = self.pair()
        self.post(f"/users/{user}/undo", {"item": item})
        for table in (self.values, self.hidden):
            table.pop((user, item), None)

    def merge(self):
        visitor, account = self.chance.sample(USERS, 2)
        self.post(f"/users/{visitor}/merge", {"into": account})
        now = self.held()
        for table, served in zip((self.values, self.hidden), now, strict=True):
            for item in ITEMS:
                both = [table.pop((user, item)) for user in (visitor, account) if (user, item) in table]
                if both and table is self.values and self.value == "quantity":
                    table[account, item] = 0, sum(amount for _, amount in both)
                elif both and self.timed:
                    table[account, item] = max(both)
                elif both:  # without times either may stand, but then it must go on standing
                    table[account, item] = next(
                        one for one in both if one[1] == served.get((account, item), False)
                    )

    def delete(self):
        user = self.chance.choice(USERS)
        self.http.delete(f"/users/{user}").raise_for_status()
        for table in (self.values, self.hidden):
            for item in ITEMS:
                table.pop((user, item), None)

    def refit(self):
        self.http.refit()

    def export(self):
        rows = exported(self.state).select(pl.all(), **({} if self.timed else {"time": 0}))
        if self.timed:
            rows = rows.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("s"))
        self.rows = rows.to_dicts()

    def outsider(self):
        """Rows that only the source has. They also make it a new one."""
        self.rows.append(self.new_event((f"outsider-{self.clock}", ITEMS[0])))
        source = pl.DataFrame(self.rows, infer_schema_length=None)
        if self.timed and self.value == "quantity":
            unit = self.chance.choice([1, 60, 86_400])
            exact = pl.col("event").is_not_null() if "event" in source else pl.lit(False)
            source = source.with_columns(
                time=pl.when(exact).then("time").otherwise(pl.col("time") // unit * unit)
            )
        (source if self.timed else source.drop("time")).write_parquet(self.path)

    def reload(self):
        self.outsider()
        self.chance.choice([self.http.reload, self.restart])()

    def restart(self):
        feedback = "explicit" if self.value == "rating" else "implicit"
        self.http = self.start(
            self.path, "popular", [1, 5] if self.value == "rating" else None, feedback=feedback
        )

    def held(self):
        """The values and the hides in the server's export. Of a pair's rows, the latest or else the last stands."""
        values, hidden, rows = {}, {}, exported(self.state)
        for row in (rows.sort("time", maintain_order=True) if self.timed else rows).to_dicts():
            pair = row["user"], row["item"]
            if row.get("event") in ("hide", "unhide"):
                hidden[pair] = row["event"] == "hide"
            else:
                values[pair] = row[self.value] + (values.get(pair, 0) if self.value == "quantity" else 0)
        return values, hidden

    def check(self):
        expected = tuple(
            {pair: one[1] for pair, one in table.items()} for table in (self.values, self.hidden)
        )
        assert self.held() == expected


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("value", ["quantity", "rating"])
def test_the_server_holds_what_a_dictionary_does(start, state, value, timed, seed):
    machine = Machine(start, state, value, timed, f"{value} {timed} {seed}")
    weights = {"event": 10, "hide": 3, "undo": 2, "merge": 2, "delete": 1}
    weights |= {"refit": 2, "export": 1, "reload": 3, "restart": 1}
    for step in [*machine.chance.choices(list(weights), list(weights.values()), k=STEPS), "reload"]:
        print(step, end=" ")
        getattr(machine, step)()
        machine.check()
