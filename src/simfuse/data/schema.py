"""What a model's events mean. It is settled when the data is read, and lasts through every refit."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from simfuse.data.event_kinds import HIDES, MOST_NAMES, RETURNS, USUAL_NAMES, plain_name
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option

FIRST_DATE = 1e8  # March 1973 in epoch seconds; smaller times are only an order


@dataclass(frozen=True)
class Schema:
    columns: dict[str, str] = field(default_factory=dict)  # the training data's name for each role
    missing: list[str] | None = None  # values that mean no rating
    unrated: list[str] | None = None  # values that mean seen but not rated
    decimal: str | None = None
    date_order: str | None = None
    event_weights: dict[str, float] | None = None
    event_names: tuple[str, ...] = USUAL_NAMES  # by their codes in `Interactions.kinds`
    dated: bool = True  # false where there are no times, or they are only an order
    scale: tuple[float, float] | None = None  # the lowest and the highest rating; None allows any
    ignored_items: frozenset[str] = frozenset()
    ranked: bool = False  # a matcher's strengths are 1 / rank

    @classmethod
    def of(cls, options: ReadOptions) -> Schema:
        """All that the reading options say, before any data is seen."""
        weights = None if options.event_weights is None else _parse_weights(options.event_weights)
        named = {
            role: getattr(options, f"{role}_col") for role in ("user", "item", "rating", "time", "event")
        }
        ignored = options.ignore_items if isinstance(options.ignore_items, list) else ()
        schema = cls(
            columns={role: name for role, name in named.items() if name},
            missing=options.missing,
            unrated=options.unrated,
            decimal=options.decimal,
            date_order=options.date_order,
            event_weights=weights,
            ignored_items=frozenset(ignored),
        )
        return schema.with_event_names(weights or ())

    def with_event_names(self, names: Iterable[str]) -> Schema:
        """The same, with a code for each of these plain names."""
        known = tuple(dict.fromkeys([*self.event_names, *names]))
        return replace(self, event_names=known[:MOST_NAMES])

    @cached_property
    def event_codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.event_names)}

    @property
    def markers(self) -> dict[str, float | None]:
        """What each marker stands for: None for missing, and NaN for unrated."""
        return dict.fromkeys(self.missing or ()) | dict.fromkeys(self.unrated or (), math.nan)

    @cached_property
    def numeric_markers(self) -> dict[float, float | None]:
        markers = {}
        for marker, meaning in self.markers.items():
            with suppress(ValueError):
                markers[float(marker.replace(",", "."))] = meaning
        return markers

    def meaning(self, name: str) -> tuple[str, float | None]:
        """The name to store for an event of this plain name, and the weight of each unit of its quantity.

        The weight is None if such events are left out, and 0 if they are kept but are no like.
        """
        weights = self.event_weights or {}
        weight = weights.get(name)
        if weight == 0:
            return name, None
        if weight is not None and weight > 0 and name in (*HIDES, *RETURNS, "seen"):
            return "", weight  # the user says that it is a like, so it must not keep a name that denies it
        if name in (*HIDES, "unhide", "seen"):
            return name, 0.0
        if weight is not None:
            return name, weight
        if name in RETURNS:
            return name, -self._cancelled_weight(name)
        if weights and name:
            raise SimfuseError(
                f"{name!r} has no weight; add it to {option('event_weights')}, with 0 to leave it out."
            )
        return name, 1.0

    def _cancelled_weight(self, name: str) -> float:
        """A return without a weight cancels the strongest kind of event, and a removal cancels the cart's."""
        likes = {other: weight for other, weight in (self.event_weights or {}).items() if weight > 0}
        carts = [weight for other, weight in likes.items() if "cart" in other and "cart" in name]
        return max(carts or likes.values(), default=1.0)


def _parse_weights(text: str) -> dict[str, float]:
    weights = {}
    for entry in text.split(","):
        name, _, number = entry.rpartition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not name.strip() or not math.isfinite(weight):
            raise SimfuseError(f"Write {option('event_weights')} like view=1,cart=3,buy=5, not {text!r}.")
        weights[plain_name(name)] = weight
    return weights
