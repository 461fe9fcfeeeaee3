"""Which of the logged events a new source already holds, so that each counts once.

A source rarely repeats an event exactly: it may hold a total, or only the date. What can be told is how a
pair has grown beyond what the data had from elsewhere, which is the data so far less the logged events.
"""

import polars as pl

from simfuse.data.event_kinds import HIDES, RETURNS

DAY = 86_400.0
_MINUTE = 60.0
_ROUNDING = 1e-5  # what float32 may leave of an amount that was taken whole, as a share of it

_PAIR = ["user", "item"]
_SECOND = pl.col("time").floor().alias("second")


def precision(time: pl.Expr) -> pl.Expr:
    """How much later an event may have happened than a source's time says."""
    return pl.when(time % DAY == 0).then(DAY).when(time % _MINUTE == 0).then(_MINUTE).otherwise(1.0)


def lacking_clicks(logged: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The logged events that `new` lacks, with as much of their amounts as it lacks. `old` is the data so far."""
    since = _start_of_window(old, new)
    logged, old, new = (_keyed(events) for events in (logged, old, new))
    # Rows that have aged out of a source say nothing of its growth.
    in_window = pl.col("time").is_null() | (pl.col("time") >= since)
    old, earlier = old.filter(in_window), logged.filter(in_window)
    lacking = logged.with_row_index().with_columns(left="amount")

    # First what has grown in the very second of an event, and then what the pair has grown by besides.
    exact = ["pair", "sign", "second"]
    sent = logged.group_by(exact).agg(sent=pl.sum("amount") * (1 + _ROUNDING))
    growth = _growth(exact, new, old, earlier).join(sent, exact)
    # More than was sent may be a running total, which bears the time of its latest event.
    lacking = _reduced(lacking, growth.filter(pl.col("growth") <= pl.col("sent")).drop("sent"), exact)
    unmatched = lacking.filter(pl.col("left") > 0)
    open_pairs = pl.col("pair").is_in(unmatched["pair"].implode())
    new, old, earlier, theirs = (events.filter(open_pairs) for events in (new, old, earlier, lacking))
    matched = theirs.select("pair", "sign", growth=pl.col("left") - pl.col("amount"))
    growth = _growth(["pair", "sign"], new, old, earlier)
    # In a source of totals, a return shows as a total that has shrunk.
    shrunk = growth.filter(pl.col("sign") > 0, pl.col("growth") < 0).with_columns(-pl.col("sign", "growth"))
    growth = pl.concat([growth, matched, shrunk]).group_by("pair", "sign").sum()

    # It goes first to the events that are likeliest to be it: those of the same day, and of the same name.
    likeness = [pl.struct("pair", key).hash() for key in (pl.col("time") // DAY, pl.col("event"))]
    alike = [key.is_in(new.select(key).to_series().implode()) for key in likeness]
    unmatched = unmatched.sort(*alike, in_window, descending=True, maintain_order=True)
    lacking = _reduced(unmatched, growth, ["pair", "sign"]).filter(pl.col("left") > 0).sort("index")
    whole = pl.col("left") == pl.col("amount")
    part = (pl.col("sign") * pl.col("left")).cast(pl.Float32)
    return lacking.with_columns(value=pl.when(whole).then("value").otherwise(part))


def superseded_ratings(logged: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame) -> pl.Series:
    """Marks the logged ratings that give way to `new`, since it has caught up with them or has changed the pair."""
    # A rating gives way only to a rating, a hide to a hide or an unhide, and so on.
    name = pl.col("event")
    named = pl.when(name.is_in([*HIDES, "unhide"])).then(0).when(name.is_in(RETURNS)).then(1)
    group = named.otherwise(2 + pl.col("value").is_null())
    pair = pl.struct(*_PAIR, group.alias("group")).hash()
    second = _SECOND if old["time"].count() and new["time"].count() else pl.lit(0).alias("second")
    logged, old, new = (
        events.with_columns(second, pair=pair) for events in (logged.with_row_index(), old, new)
    )
    old, new = (events.join(logged, "pair", "semi", maintain_order="left") for events in (old, new))
    standing, same = logged.filter(~pl.col("superseded")), ["pair", "value", "second"]
    fresh = _beyond(new, _beyond(old, standing, same), same)
    latest = fresh.sort("time", maintain_order=True).unique("pair", keep="last")

    # If that row repeats a logged event, the source has got so far, and the events after that one stand.
    before_it = pl.col("time") < pl.col("time_right") + precision(pl.col("time_right"))
    met = standing.join(latest, "pair").filter(before_it.fill_null(True))
    repeated = pl.col("value").eq_missing(pl.col("value_right")) & (
        (name == "unhide").fill_null(False) == (pl.col("event_right") == "unhide").fill_null(False)
    )
    reached = pl.when(repeated).then("index").max().over("pair")
    passed = met.filter((pl.col("index") <= reached).fill_null(True))["index"]
    still = pl.col("superseded") & pl.col("pair").is_in(new["pair"].implode())
    return logged.select(still | pl.col("index").is_in(passed.implode())).to_series()


def _start_of_window(old: pl.DataFrame, new: pl.DataFrame) -> float:
    """The day before which `new` has no rows. A source that dates all its rows alike is a snapshot of all time."""
    first, last = new.select(first=pl.min("time"), last=pl.max("time")).row(0)
    return first // DAY * DAY if old["time"].count() and first is not None and first < last else -float("inf")


def _keyed(events: pl.DataFrame) -> pl.DataFrame:
    """An event without a strength, such as a hide, has the sign 0, and is counted instead of weighed."""
    value = pl.col("value").cast(pl.Float64).fill_null(0)
    return events.with_columns(
        _SECOND,
        pair=pl.struct(*_PAIR, pl.when(value == 0).then("event")).hash(),  # far quicker to group by than text
        sign=value.sign().cast(pl.Int8),
        amount=pl.when(value == 0).then(1.0).otherwise(value.abs()),
    )


def _growth(keys: list[str], new: pl.DataFrame, old: pl.DataFrame, logged: pl.DataFrame) -> pl.DataFrame:
    amount = pl.col("amount")
    tallies = [
        new.lazy().select(*keys, now=amount, elsewhere=0.0),
        old.lazy().select(*keys, now=0.0, elsewhere=amount),
        logged.lazy().select(*keys, now=0.0, elsewhere=-amount),
    ]
    totals = pl.concat(tallies).group_by(keys).sum()
    return totals.select(*keys, growth=pl.col("now") - pl.col("elsewhere").clip(0)).collect()


def _reduced(events: pl.DataFrame, growth: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Takes each key's growth from what is `left` of its events, in their order."""
    if not (growth["growth"] > 0).any():
        return events
    grown = events.join(growth, keys, "left", maintain_order="left")
    left = (pl.col("left").cum_sum().over(keys) - pl.col("growth").fill_null(0)).clip(0, pl.col("left"))
    grown = grown.with_columns(left=left).drop("growth")
    return grown.with_columns(pl.col("left") * (pl.col("left") > _ROUNDING * pl.col("amount")))


def _beyond(events: pl.DataFrame, others: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """`events` without one for each of `others` that has the same keys."""
    counted = events.join(others.group_by(keys).len(), keys, "left", nulls_equal=True, maintain_order="left")
    return counted.filter(pl.int_range(pl.len()).over(keys) >= pl.col("len").fill_null(0)).drop("len")
