"""From columns of events, whatever shape they came in, to `Ratings`, with notes on what was left out or merged."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from simfuse.arrays.repeats import count_repeats
from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.data.event_kinds import HIDES, RETURNS
from simfuse.data.ids import Ids, as_ids
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.orders import Orders
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError, option
from simfuse.io.feedback import WEIGHED_COLUMN, find_feedback, weighed
from simfuse.io.formats.layout import ENOUGH_ROWS
from simfuse.io.values import counted
from simfuse.runtime.jit import Mask

EventColumns = dict[str, Coded]  # user and item, and any of value, time, event, weight, order and title

_NEEDED = {"user": "a user", "item": "an item", "value": "a rating or strength", "weight": "a weight above 0"}
# A user is huge who has this share of the rows, and this many times the others' mean.
_HUGE_USERS = ((0.4, 4), (0.1, 100))


class UsableEvents:
    """The rows of a source that a model can use, with their values as it holds them."""

    def __init__(
        self, events: EventColumns, options: ReadOptions, reading: dict[str, Any], name: str
    ) -> None:
        """What is found along the way is added to `reading`."""
        if options.feedback == "explicit" and (options.event_weights or "value" not in events):
            raise SimfuseError(
                f"{option('feedback', 'explicit')} needs ratings; name their column with {option('rating_col')}."
            )
        self.columns, self._options, self._reading, self._notes = events, options, reading, reading["notes"]
        self._value_name = reading.get("columns", {}).get("rating", "")
        if options.ignore_items:
            self._leave_out_ignored(Ids.factorize(as_ids(options.ignore_items))[0])
        self._order_lines = _order_lines(self.columns) if "order" in events else None
        self._leave_out_incomplete()
        if len(self.columns["user"]) == 0:
            raise SimfuseError(
                f"No row of {name} has a user, an item and a value; check which columns hold them."
            )
        self.feedback = self._find_feedback(name)
        if self.feedback == "implicit":
            strengths = self.columns["value"] = _strengths(self.columns, self._value_name)
            reading["returns"] = strengths.count(strengths.values < 0)
            if "event" in events and not options.event_weights:
                self._notes += _unweighed_note(self.columns["event"])

    def frame(self) -> pl.DataFrame:
        """The rows in order: `user`, `item` and `value`, with `time` and `event` if there are any."""
        names = [name for name in ("user", "item", "value", "time", "event") if name in self.columns]
        frame = pl.DataFrame({name: self.columns[name].rows() for name in names})
        return frame.with_columns(
            as_ids(frame["user"]), as_ids(frame["item"]), pl.col("value").fill_nan(None)
        )

    def ratings(self) -> Ratings:
        """This uses the events up, to free their memory as it goes."""
        schema, reading = Schema.of(self._options), self._reading
        columns = schema.columns | reading.get("columns", {"item": "item", "rating": "rating"})
        columns.pop("clock", None)  # a live event has its whole time in one field
        schema = replace(schema, columns=columns, ranked=reading.get("ranked", False))
        ratings = Ratings.from_columns(self.columns, self.feedback, schema)
        orders = None if self._order_lines is None else _orders(self._order_lines, ratings)
        ratings = replace(ratings, reading=reading, orders=orders)
        _note_merges(ratings)
        if len(ratings) == reading.get("unrated", 0):
            advice = f"{option('rating_col')}, {option('unrated')} and {option('event_weights')}"
            raise SimfuseError(f"No rating or positive strength is left; check {advice}.")
        self._notes += _huge_user_note(ratings)
        return ratings

    def _keep(self, rows: Mask) -> None:
        for name, column in self.columns.items():
            self.columns[name] = column.where(rows)

    def _leave_out_ignored(self, ignored: Ids) -> None:
        marked = self.columns["item"].map(lambda ids: pl.Series(ignored.locate(ids) >= 0))
        rows = self._reading["ignored"] = marked.count(marked.values)
        if rows:
            self._notes.append(f"Left out {counted(rows, 'row')} of ignored items.")
            self._keep(~marked.rows().to_numpy())
        else:
            self._notes.append(f"No row has any of the items to ignore, such as {ignored[0]!r}.")

    def _leave_out_incomplete(self) -> None:
        """The rows without a user, an item or a value are counted, unless they are blank."""
        events, reading = self.columns, self._reading
        needed = {name: events[name] for name in _NEEDED if name in events}
        reading |= {"rows": len(events["user"]), "skipped": {}}
        if not any(column.count(column.values.is_null()) for column in needed.values()):
            return
        present = {name: column.present() for name, column in needed.items()}
        keep = np.logical_or.reduce([filled for name, filled in present.items() if name != "weight"])
        reading["rows"] = int(keep.sum())
        for name in needed:
            if count := int((keep & ~present[name]).sum()):
                reading["skipped"][f"no_{name}"] = count
                self._notes.append(f"Skipped {counted(count, 'row')} without {_NEEDED[name]}.")
                keep &= present[name]
        if reading["skipped"]:
            reading["items_in_file"] = events["item"].used().drop_nulls().n_unique()
        self._keep(keep)

    def _find_feedback(self, source_name: str) -> Feedback:
        events, options = self.columns, self._options
        if options.event_weights or "value" not in events:
            return "implicit"
        # An event `rate` beside a column of ratings leaves no doubt, whatever the numbers look like.
        named = "event" in events and column_names.kind_of_value(self._value_name) == "rating"
        if named and not options.feedback and (events["event"].used() == "rate").any():
            return "explicit"
        if not events["value"].used().is_not_nan().any():
            return "implicit"
        feedback, notes = find_feedback(events["value"], self._value_name, options, source_name)
        self._notes += notes
        return feedback


def _strengths(events: EventColumns, value_name: str) -> Coded:
    """Each row's quantity, which is 1 unless it says otherwise, times the weight of its event."""
    if "value" not in events:
        ones = Coded(pl.Series([1.0], dtype=pl.Float32), np.zeros(len(events["user"]), np.uint32))
        return events.get("weight", ones)
    quantities = events["value"].map(lambda values: values.fill_nan(1))
    if "weight" not in events:
        return quantities
    weights = events["weight"].floats()
    if column_names.key(value_name) == WEIGHED_COLUMN:
        weights = np.sign(weights)
    return Coded(pl.Series(weighed(quantities.floats(), weights)))


def _unweighed_note(names: Coded) -> list[str]:
    likes = set(names.used().drop_nulls()) - {*HIDES, *RETURNS, "unhide", "seen"}
    if len(likes) < 2:
        return []
    shown = ", ".join(sorted(likes)[:5]) + ", …" * (len(likes) > 5)
    return [f"Each of the events {shown} counts as 1; weigh them with {option('event_weights')}."]


def _order_lines(events: EventColumns) -> EventColumns:
    """The order, user and item of each row that adds to an order. A guest's row has no user."""
    adds = events["order"].present() & events["item"].present()
    for name in events.keys() & {"value", "weight"}:
        adds &= events[name].map(lambda values: values.fill_nan(1).fill_null(0)).floats() > 0
    return {role: events[role].where(adds) for role in ("order", "user", "item")}


def _orders(lines: EventColumns, ratings: Ratings) -> Orders | None:
    _, numbers = lines["order"].factorize()
    users, items = lines["user"].positions_in(ratings.users), lines["item"].positions_in(ratings.items)
    return Orders.of(numbers, users, items, len(ratings.items))


def _note_merges(ratings: Ratings) -> None:
    interactions, reading = ratings.interactions, ratings.reading

    def note(sentence: str, count: int, noun: str) -> None:
        if count:
            reading["notes"].append(sentence.format(counted(count, noun)))

    events, hidden = interactions.events, len(interactions.hides.columns)
    reading["merged"] = 0 if ratings.cells is events else int(count_repeats(events))
    latest = "last row" if interactions.times is None else "latest rating"
    how = f"the {latest} stands" if ratings.explicit else "they add up"
    note(f"Merged {{}} of a user and item: {how}.", reading["merged"], "repeat")
    note("Read {} as not interested: they stay out of their users' lists.", hidden, "pair")
    if not ratings.explicit:
        reading["cancelled"] = len(events.columns) - reading["merged"] - len(ratings) - hidden
        note("Read {} as returns.", reading["returns"], "negative row")
        note("Found {} with a total of 0 or less, which is no like.", reading["cancelled"], "pair")
        return
    reading["unrated"] = len(ratings) - len(ratings.rated.values)
    note("Kept {} as seen but not rated.", reading["unrated"], "pair")
    if len(ratings) == len(ratings.users) * len(ratings.items) and (ratings.cells.values == 0).any():
        reading["notes"].append(
            "Every user has a value for every item, so no item is new to anyone; "
            f"if 0 means that they have not had it, give {option('missing', 0)}."
        )


def _huge_user_note(ratings: Ratings) -> list[str]:
    rows = ratings.interactions.events.lengths()
    most, total = int(rows.max()), int(rows.sum())
    usual = (total - most) / max(len(rows) - 1, 1)
    huge = any(most >= share * total and most >= times * usual for share, times in _HUGE_USERS)
    if not huge or most < ENOUGH_ROWS or len(rows) < 2:
        return []
    return [
        f"The user {ratings.users[int(np.argmax(rows))]!r} has {most / total:.0%} of the rows; "
        "if that id stands for guests, leave its cells empty."
    ]
