"""Reasons in words, addressed to the person whom a list or an explanation is for."""

import math
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.data.column_names import key
from simfuse.data.interactions import Histories
from simfuse.methods.results import Kind, Trace
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed

SOMEONE = "someone"  # stands for a deleted person, where people are the items

_SENTENCES = {
    "baseline": "the starting point",
    "user-bias": "how you usually rate",
    "item-bias": "how {item} is usually rated",
    "similar-user": "{others} {did}",
    "similar-item": "you {did}",
    "similar-both": "{others} {did}",
    "joint": "you {did}",
    "repeat": "you {did}",
    "popular": "many people chose it",
    "shrinkage": "a discount for limited evidence",
    "clip": "keeping to the rating scale",
    "model": "the model's estimate",
    "follows": "often follows {item}",
    "trending": "trending",
    "liking": "the chance that you would like it",
    "borrowed": "new, and like {item}",
    "stated": "your own answer",
    "calibration": "moving to the common scale, from 0 to 1",
}
_KINDS = Kind.labels()
_OWN_DEEDS = {"similar-item", "joint", "repeat"}
# What a list says in place of another person's deeds.
_ABOUT_OTHERS = {
    "similar-user": "people like you chose it",
    "similar-both": "people like you chose similar ones",
}

# A word in an event's name, and its verb. Of several events on one item, the earliest here is told.
_VERBS = {
    **dict.fromkeys(("buy", "bought", "purchase", "order", "transaction", "checkout"), "bought {}"),
    **dict.fromkeys(("cart", "basket"), "added {} to your cart"),
    **dict.fromkeys(("wish", "save", "bookmark", "favo"), "saved {}"),
    "like": "liked {}",
    "review": "reviewed {}",
    "share": "shared {}",
    "download": "downloaded {}",
    "watch": "watched {}",
    "listen": "listened to {}",
    "play": "played {}",
    "read": "read {}",
    "visit": "visited {}",
    "click": "clicked {}",
    "view": "viewed {}",
}
_PLAIN_VERB = "chose {}"
_PRECEDENCE = {verb: place for place, verb in enumerate([*_VERBS.values(), _PLAIN_VERB])}
_PURCHASE_COLUMNS = ("quantity", "qty", "units")
_MONTH_IS_CLEAR = 330 * 86_400  # seconds from the data's latest event; further off, the year is told too


def sentence_of(row: Mapping[str, Any], target: object = None) -> str:
    """One row of a matcher's explanation in words. The person being explained, `target`, is "it"."""
    item = "it" if row["item"] in (None, target) else str(row["item"])
    return _sentence(row["kind"], item, row["rating"], row["user"])


def _sentence(kind: str, item: str, rating: float | None, user: object, deed: str | None = None) -> str:
    """`user` is someone else, whom only the operator may be told of. `deed` is such as "viewed Alien"."""
    if rating is not None:
        deed = f"gave {item} a {rating:.4g}"
    others = "people like you" if user is None else f"user {user}, who is like you,"
    return _SENTENCES[kind].format(others=others, item=item, did=deed or f"chose {item}")


class Wording:
    """Sentences about one block of people. The `unnamed` items are never named."""

    def __init__(self, table: ListableItems, histories: Histories, unnamed: Collection[int] = ()) -> None:
        self._table, self._unnamed = table, unnamed
        self._interactions = histories.interactions

    def reasons(self, listed: Listed) -> list[str]:
        """Each entry's reason. It is safe to show to that person, since it tells of no other user."""
        assert listed.reasons is not None
        columns = listed.rows(), listed.items, listed.reasons.kind, listed.reasons.item, listed.reasons.rating
        said = []
        for person, target, kind, item, rating in zip(*(column.tolist() for column in columns), strict=True):
            if kind == Kind.BORROWED:
                item = self._table.closest_lenders.item(target - self._table.trained)
            label = _KINDS[kind]
            said.append(_ABOUT_OTHERS.get(label) or self._told(person, target, label, item, rating))
        return said

    def explanation(self, trace: Trace, target: int) -> list[str]:
        """Each row of one person's trace. These are for the operator, and name similar users."""
        users, columns = self._table.ratings.users, (trace.kind, trace.item, trace.rating, trace.user)
        return [
            self._told(0, target, _KINDS[kind], item, rating, None if user < 0 else users[user])
            for kind, item, rating, user in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _told(
        self, person: int, target: int, kind: str, item: int, rating: float, user: object = None
    ) -> str:
        item = target if item < 0 else item
        name = "it" if item == target else SOMEONE if item in self._unnamed else self._table.name(item)
        if kind == "repeat" and self._interactions.explicit and math.isnan(rating):
            cells = self._interactions.cells
            rating = float(cells.values[_entries(cells, person, item)].sum())
        if not math.isnan(rating):
            return _sentence(kind, name, rating, user)
        deed = self._deed(person, item, name, with_dates=kind == "repeat") if kind in _OWN_DEEDS else None
        return _sentence(kind, name, None, user, deed)

    def _deed(self, person: int, item: int, name: str, with_dates: bool) -> str:
        """Such as "viewed Alien", or with dates "bought it 6 times, last in March"."""
        events, times, kinds = self._interactions.events, self._interactions.times, self._interactions.kinds
        verb = self._usual_verb
        if kinds is None and not with_dates:
            return verb.format(name)
        counted = [entry for entry in _entries(events, person, item) if not events.values.item(entry) <= 0]
        if kinds is not None and counted:
            names = self._table.ratings.schema.event_names
            verbs = [_verb_of(names[kinds.item(entry)]) or verb for entry in counted]
            verb = min(verbs, key=_PRECEDENCE.__getitem__)
            counted = [entry for entry, own in zip(counted, verbs, strict=True) if own == verb]
        if not with_dates:
            return verb.format(name)
        moments = set() if times is None else set(filter(math.isfinite, times[counted].tolist()))
        count = len(moments) or len(counted)  # an order's lines are one purchase
        month = self._month(max(moments)) if moments and self._table.dated else None
        if count < 2:
            return f"{verb.format(name)} in {month}" if month else f"{verb.format(name)} before"
        often = "twice" if count == 2 else f"{count:,} times"
        return f"{verb.format(name)} {often}" + (f", last in {month}" if month else "")

    @cached_property
    def _usual_verb(self) -> str:
        """For events without a name: orders and quantities are purchases."""
        ratings = self._table.ratings
        amounts = key(ratings.schema.columns.get("rating", ""))
        if ratings.baskets is not None or any(word in amounts for word in _PURCHASE_COLUMNS):
            return _VERBS["buy"]
        return _verb_of(amounts) or _PLAIN_VERB

    def _month(self, time: float) -> str:
        day = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time)
        return day.strftime("%B" if abs(self._table.latest_time - time) < _MONTH_IS_CLEAR else "%B %Y")


@lru_cache(1024)
def _verb_of(event_name: str) -> str | None:
    return next((verb for word, verb in _VERBS.items() if word in event_name), None)


def _entries(matrix: Sparse, row: int, column: int) -> range:
    """Where a pair's entries are, in a matrix with sorted rows."""
    start, stop = matrix.starts.item(row), matrix.starts.item(row + 1)
    first, after = matrix.columns[start:stop].searchsorted(np.array([column, column + 1], np.uint32)).tolist()
    return range(start + first, start + after)
