"""Matches that both sides want."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from simfuse.data.ids import Ids, id_text
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option, suggesting_keywords
from simfuse.io.values import as_written
from simfuse.matching import assignment, market
from simfuse.matching.concentration import Concentration
from simfuse.matching.direction import Direction
from simfuse.matching.entries import Entries, read_excluded
from simfuse.matching.groups import LEFT_OUT, Places
from simfuse.matching.revision import carry_over, revised, unmentioned
from simfuse.matching.scale import NO, YES
from simfuse.matching.sides import MatchRules, Scored, Sides
from simfuse.methods import registry, settings
from simfuse.methods.base import Method
from simfuse.model import model_file
from simfuse.model.changes import Action
from simfuse.model.lifecycle import Changing
from simfuse.model.lists.list_options import checked_length
from simfuse.model.model import Model
from simfuse.model.people import People
from simfuse.model.recent import Recent
from simfuse.runtime.executor import using
from simfuse.runtime.jit import Floats, Mask

CANDIDATES = 50


RankMatchesBy = Literal["score", "forward"]


class _MatchOptions(NamedTuple):
    balance: bool
    include_seen: bool
    exclude: Any
    rank_by: RankMatchesBy


class Matcher(Changing):
    """Ranks people by the harmonic mean of how much each wants the other, over any model.

    In a large market, a list is drawn from the user's `candidates` favourites and from their admirers.
    """

    def __init__(
        self, model: str | Method | None = None, *, candidates: int = CANDIDATES, **model_settings: Any
    ) -> None:
        self.method = registry.resolve(model, **model_settings)
        self.candidates: int = settings.checked("candidates", candidates, settings.Count)
        self._fitted: tuple[Entries, Sides] | None = None
        self._markets: dict[str, Floats] = {}

    def fit(
        self,
        data: Any,
        *,
        groups: Any = None,
        reverse: Any = None,
        rank_col: str | int | None = None,
        exclude: Any = None,
        threads: int | None = None,
        cluster: Any = None,
        **reading: Any,
    ) -> Self:
        """Learn from who answered whom.

        Args:
            data: A file or frame in which both id columns name people.
            groups: `user`, `group`, and optionally `pool` and `capacity`. People match across groups, within a pool.
            reverse: The other side's answers, if it has ids of its own.
            rank_col: The column of ranked choices, where 1 is best.
            exclude: People, or pairs of people, who are never matched.
            reading: The options of `simfuse.read`.

        >>> matcher = Matcher().fit("choices.csv", rank_col="rank", groups="people.csv")
        """
        with using(threads, cluster):
            if not isinstance(data, Entries):
                data = Entries.read(data, groups, reverse, rank_col, exclude, **reading)
            entries = data.aligned()
            users, others = _places(entries)
            if not np.isin(users.pool[users.pool != LEFT_OUT], others.pool).any():
                raise SimfuseError("No pool has people of both sides: list both in the groups file.")
            forward = backward = Direction.fit(self.method, entries.answers, others.cohorts())
            if entries.reverse is not None:
                backward = Direction.fit(self.method, entries.reverse, users.cohorts())
        self._fitted, self._markets = (entries, Sides(forward, backward, users, others)), {}
        return self

    @suggesting_keywords
    def match(
        self,
        user: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        balance: bool = False,
        include_seen: bool = False,
        exclude: Any = None,
        rank_by: RankMatchesBy = "score",
        strict: bool = False,
    ) -> pl.DataFrame:
        """The n best matches for one person, for a list of people, or for a newcomer.

        Args:
            history: A newcomer's answers: `{person: rating}`, or a list of people whom they like.
            balance: Spread attention, so that a few people do not head every list.
            include_seen: Also list pairs that are already answered, short of a plain no.
            exclude: People, or pairs of people, to leave out.
            rank_by: "forward" makes one-sided lists.
            strict: Raise an error for an unknown id, instead of treating it as a newcomer.

        >>> matcher.match("mentee02", n=3, balance=True)
        """
        options = _MatchOptions(balance, include_seen, exclude, rank_by)
        return self._lists(self._asked(user, history, strict), n, False, options)

    @suggesting_keywords
    def match_all(
        self,
        n: int = 10,
        *,
        balance: bool = False,
        include_seen: bool = False,
        exclude: Any = None,
        rank_by: RankMatchesBy = "score",
        threads: int | None = None,
        cluster: Any = None,
    ) -> pl.DataFrame:
        """`match` for everyone.

        >>> matcher.concentration(matcher.match_all(n=5)).share
        """
        with using(threads, cluster):
            return self._lists(
                self._everyone(), n, True, _MatchOptions(balance, include_seen, exclude, rank_by)
            )

    def concentration(self, lists: pl.DataFrame) -> Concentration:
        """How far a few people fill these lists. `describe()` puts it in words."""
        people, sides = self.ratings.items, self.sides
        times_listed = np.bincount(people.locate(lists["item"]), minlength=len(people))
        return Concentration.of(
            times_listed[sides.available(self.entries.excluded) & (sides.others.pool != LEFT_OUT)]
        )

    def open_to(self, asked: People) -> Mask:
        """Whom the matching rules let this one person be offered, answered or not."""
        everyone = np.arange(len(self.ratings.items), dtype=np.int32)
        allowed = self._rules(asked, None, include_seen=True).allow(np.zeros_like(everyone), everyone)
        answered = self.sides.backward.admirers(asked).columns.astype(np.int32)
        replies = self.sides.score(asked, np.zeros_like(answered), answered).backward
        allowed[answered[replies.verdicts == NO]] = False
        return allowed

    def score(self, pairs: Any, *, strict: bool = False) -> pl.DataFrame:
        """Both directions and their harmonic mean for each row of a frame, file or list, in order."""
        from simfuse.io.query_files import read_pairs

        table, ends = read_pairs(pairs, self.ratings.schema), []
        for direction, column in ((self.sides.forward, "user"), (self.sides.backward, "item")):
            distinct, rows = Ids.factorize(table[column])
            model = direction.model
            ends.append((_timeless(model.people(distinct.values, strict=strict)), rows))
        (asked, rows), (others, columns) = ends
        return self._titled(_frame(asked.ids, others.ids, self.sides.between(asked, rows, others, columns)))

    def mutual(self, user: Any = None, *, exclude: Any = None, strict: bool = False) -> pl.DataFrame:
        """The pairs who have both said yes, each once and the best first; or those of one person."""
        sides, asked = self.sides, self._everyone() if user is None else self._asked(user, None, strict)
        admirers = sides.backward.admirers(asked)
        rows, items = admirers.rows(), admirers.columns.astype(np.int32)
        kept = self._rules(asked, exclude, True).allow(rows, items)
        kept &= ~self._rules(asked, None, False).allow(rows, items)  # so they have answered too
        if user is None and sides.shared:
            kept &= asked.histories.own[rows] < items
        pairs = sides.score(asked, rows[kept], items[kept])
        pairs = pairs.take((pairs.forward.verdicts == YES) & (pairs.backward.verdicts == YES))
        best_first = np.argsort(-pairs.scores(), kind="stable")
        return self._titled(_frame(asked.ids, self.ratings.items.values, pairs.take(best_first)))

    def assign(self, *, exclude: Any = None) -> pl.DataFrame:
        """A stable assignment within capacities: a row for each pair, then each person left over, with `why`."""
        if any(self.ratings.users.find(name) < 0 for name in self.recent.events):
            return self.refit().assign(exclude=exclude)  # so that new people take part
        sides, excluded = self.sides, self._excluded(exclude)
        users, items = self._ids()
        found = assignment.assign(sides, excluded)
        firsts, seconds = found.firsts, found.seconds
        if sides.shared:  # the group that the file names first goes in the first column
            turned = sides.users.group[firsts] > sides.users.group[seconds]
            firsts, seconds = np.where(turned, seconds, firsts), np.where(turned, firsts, seconds)
        paired, rows = np.unique(firsts, return_inverse=True)
        asked = sides.forward.people_at(paired)
        pairs = sides.score(asked, rows.astype(np.int32), seconds)
        frames = [_frame(asked.ids, items.values, pairs.take(np.lexsort((seconds, -pairs.scores(), firsts))))]
        taken = np.append(firsts, seconds) if sides.shared else firsts
        left = np.setdiff1d(assignment.present(sides, excluded), taken)
        why = assignment.why_left_over(found, sides.users, left, 0)
        frames.append(pl.DataFrame([users.take(left, "user"), why]))
        if not sides.shared:
            left = np.setdiff1d(np.flatnonzero(sides.available(excluded)), seconds)
            why = assignment.why_left_over(found, sides.others, left, sides.first_other)
            frames.append(pl.DataFrame([items.take(left, "item"), why]))
        return self._titled(pl.concat(frames, how="diagonal")).select(pl.exclude("why"), "why")

    def explain(self, user: Any, item: Any, *, history: Any = None, strict: bool = False) -> pl.DataFrame:
        """What lies behind `forward` and behind `backward`. Each direction's contributions sum to it."""
        sides, asked = self.sides, self._asked(user, history, strict)
        other = _timeless(sides.backward.model.people(id_text(item), strict=strict))
        if len(asked.ids) != 1:
            raise SimfuseError("An explanation is for one pair at a time.")
        parts = {
            "forward": sides.forward.explanation(asked, other),
            "backward": sides.backward.explanation(other, asked),
        }
        frames = [part.select(pl.lit(name).alias("direction"), pl.all()) for name, part in parts.items()]
        return pl.concat(frames, how="vertical_relaxed")

    def other_side(self) -> "Matcher":
        """The same matcher as the people of the `reverse` file see it. The two share their events."""
        sides, entries = self.sides, self.entries
        if entries.reverse is None:
            raise SimfuseError(
                f"There is only one set of people here: another side needs {option('reverse')}."
            )
        turned = Matcher(self.method, candidates=self.candidates)
        turned._fitted = entries.turned(), Sides(sides.backward, sides.forward, sides.others, sides.users)
        return turned

    def with_rules(self, *, exclude: Any = None, candidates: int | None = None) -> "Matcher":
        """The same matcher with more exclusions, or another number of candidates. The two share their events."""
        if exclude is None and candidates in (None, self.candidates):
            return self
        changed = Matcher(self.method, candidates=self.candidates if candidates is None else candidates)
        changed._fitted = replace(self.entries, excluded=self._excluded(exclude)), self.sides
        return changed

    def settle(self) -> Self:
        """Work out now what `balance` needs, which takes as long as `match_all`. `save` keeps it."""
        self._market(include_seen=False)
        return self

    def parse_events(self, events: Any) -> pl.DataFrame:
        return self.model.parse_events(events)

    def parse_change(self, action: Action, user: object, other: object = None) -> pl.DataFrame:
        return self.model.parse_change(action, user, other)

    def apply(self, changes: pl.DataFrame) -> Self:
        """New answers count at once, but a new person is offered to others only after `refit`."""
        done = 0
        for row in changes["action"].is_in(["forget", "merge"]).arg_true():
            self.model.apply(changes[done : row + 1])
            done = row + 1
            name, account = self.model.user_id(changes["user"][row]), changes["item"][row]
            if name == account:
                continue
            if account is not None:
                carry_over(self.sides, name, account)
            self._fitted = unmentioned(self.entries, self.sides, name, account), self.sides
        self.model.apply(changes[done:])
        return self

    @property
    def needs_erasing(self) -> bool:
        return self.sides.forward.model.needs_erasing or self.sides.backward.model.needs_erasing

    def current(self) -> Entries:
        """What a refit learns from: the answers as they now stand, with no trace of those forgotten."""
        return revised(self.entries, self.sides)

    def refit(self, *, threads: int | None = None, cluster: Any = None) -> Self:
        """A new matcher with the same settings, from the training data and everything since."""
        fresh = type(self)(self.method, candidates=self.candidates)
        fresh.fit(self.current(), threads=threads, cluster=cluster)
        fresh.recent.receipts |= self.recent.receipts
        if "unseen" in self._markets:
            with using(threads, cluster):
                fresh.settle()
        return fresh

    def to_tree(self) -> model_file.Tree:
        return {
            "kind": "matcher",
            "candidates": self.candidates,
            "forward": self.sides.forward.to_tree(),
            "backward": None if self.sides.shared else self.sides.backward.to_tree(),
            "groups": self.entries.groups,
            "excluded": self.entries.excluded,
            "markets": self._markets,
        }

    @classmethod
    def from_tree(cls, tree: model_file.Tree) -> Self:
        forward = Direction.from_tree(tree["forward"])
        backward = forward if tree["backward"] is None else Direction.from_tree(tree["backward"])
        reverse = None if backward is forward else backward.model.ratings
        entries = Entries(forward.model.ratings, reverse, tree["groups"], tree["excluded"])
        matcher = cls(forward.model.method, candidates=tree["candidates"])
        matcher._fitted = entries, Sides(forward, backward, *_places(entries))
        matcher._markets = tree["markets"]
        return matcher

    @property
    def entries(self) -> Entries:
        return self._state()[0]

    @property
    def sides(self) -> Sides:
        return self._state()[1]

    @property
    def model(self) -> Model:
        """The first side's one-way model."""
        return self.sides.forward.model

    @property
    def recent(self) -> Recent:
        return self.model.recent

    @property
    def ratings(self) -> Ratings:
        return self.model.ratings

    @property
    def name(self) -> str:
        return registry.describe(self.method)

    @property
    def notes(self) -> list[str]:
        """How the files were read, and who can meet nobody."""
        sides, ids = self.sides, self._ids()
        missing = [ids[0].take(np.flatnonzero(sides.users.pool == LEFT_OUT))]
        missing += [] if sides.shared else [ids[1].take(np.flatnonzero(sides.others.pool == LEFT_OUT))]
        return self.entries.notes + [
            f"The groups file lacks {len(left):,} of the people, such as {left[0]!r}, so they get no matches."
            for left in missing
            if len(left)
        ]

    def summary(self) -> dict[str, str]:
        ends = [self.sides.forward] + ([] if self.sides.shared else [self.sides.backward])
        return {
            "model": f"matcher over {self.name}",
            "data": " and ".join(f"{len(end.model.ratings):,} answers ({end.scale.kind})" for end in ends),
            "people": " and ".join(f"{len(end.model.ratings.users):,}" for end in ends),
        }

    def __repr__(self) -> str:
        fitted = "{data}, {people} people".format_map(self.summary()) if self._fitted else "not fitted"
        return f"<Matcher over {self.name}: {fitted}>"

    def _state(self) -> tuple[Entries, Sides]:
        if self._fitted is None:
            raise SimfuseError("This matcher is not fitted yet: call fit(data) first.")
        return self._fitted

    def _ids(self) -> tuple[Ids, Ids]:
        return self.ratings.users, self.ratings.items

    def _everyone(self) -> People:
        return _timeless(self.model.everyone())

    def _asked(self, user: Any, history: Any, strict: bool) -> People:
        return _timeless(self.model.people(user, history, strict))

    def _excluded(self, exclude: Any) -> pl.DataFrame:
        stored = self.entries.excluded
        return stored if exclude is None else pl.concat([stored, read_excluded(exclude, self.ratings)])

    def _rules(self, asked: People, exclude: Any, include_seen: bool) -> MatchRules:
        return self.sides.rules(asked, self._excluded(exclude), include_seen)

    def _offers(self, asked: People, n: int, exclude: Any, include_seen: bool) -> Scored:
        """The scored candidates, less those who turned the user down."""
        rules = self._rules(asked, exclude, include_seen)
        pairs = self.sides.score(asked, *self.sides.candidates(asked, rules, max(n, self.candidates)))
        refused = pairs.backward.values == 0 if include_seen else pairs.backward.verdicts == NO
        return pairs.take(~refused) if refused.any() else pairs

    def _market(self, include_seen: bool, known: tuple[People, Scored] | None = None) -> Floats:
        """B of the market model. `known` is everyone with their offers, if those are at hand."""
        name = "seen" if include_seen else "unseen"
        if name not in self._markets:
            asked = known[0] if known else self._everyone()
            pairs = known[1] if known else self._offers(asked, 1, None, include_seen)
            sides = self.sides
            self._markets[name] = market.settle(pairs, sides.capacities(asked), sides.others.capacity)
        return self._markets[name]

    def _lists(self, asked: People, n: int, everyone: bool, options: _MatchOptions) -> pl.DataFrame:
        settings.checked("rank_by", options.rank_by, RankMatchesBy)
        n = checked_length(n, len(self.ratings.items))
        pairs = self._offers(asked, n, options.exclude, options.include_seen)
        merits = pairs.scores() if options.rank_by == "score" else pairs.forward.values
        if options.balance:
            usual = everyone and n <= self.candidates and options.exclude is None
            offered = self._market(options.include_seen, (asked, pairs) if usual else None)
            merits = market.shares(pairs, self.sides.capacities(asked), offered)
        # No merit is negative, so its bits sort as it does. The pairs come in order of row, and then of id.
        order = np.argsort((pairs.rows.astype(np.int64) << 32) - merits.view(np.int32), kind="stable")
        starts = np.searchsorted(pairs.rows, np.arange(len(asked.ids), dtype=np.int32)).astype(np.int32)
        ranks = np.arange(1, len(order) + 1, dtype=np.int32) - starts[pairs.rows]
        listed = order[ranks <= n]
        frame = _frame(asked.ids, self.ratings.items.values, pairs.take(listed))
        frame.insert_column(1, pl.Series("rank", ranks[ranks <= n]))
        return self._titled(
            frame.with_columns(balanced=as_written(merits[listed])) if options.balance else frame
        )

    def _titled(self, frame: pl.DataFrame) -> pl.DataFrame:
        catalogue = self.ratings.catalogue
        if catalogue is None or not catalogue.has_titles:
            return frame
        return frame.with_columns(catalogue.column("title", frame["item"]))


def _timeless(people: People) -> People:
    """A match asks whether two people suit each other, whenever they answered."""
    people.histories.aim = "any"
    return people


def _places(entries: Entries) -> tuple[Places, Places]:
    answers, two_files = entries.answers, entries.reverse is not None
    return (
        Places.of(answers.users, entries.groups, 0, two_files),
        Places.of(answers.items, entries.groups, 1, two_files),
    )


def _frame(users: pl.Series, items: pl.Series, pairs: Scored) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "user": users.gather(pairs.rows),
            "item": items.gather(pairs.items),
            "score": as_written(pairs.scores()),
            "forward": as_written(pairs.forward.values),
            "backward": as_written(pairs.backward.values),
        }
    )
