"""Matches that both sides want."""

from typing import Any, Literal, Self

import numpy as np
import polars as pl

from simfuse.data.ids import Ids, id_text
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option, suggesting_keywords
from simfuse.io.values import as_written
from simfuse.matching import assignment, market
from simfuse.matching.direction import Direction
from simfuse.matching.entries import Entries
from simfuse.matching.groups import LEFT_OUT
from simfuse.matching.revision import revised, without
from simfuse.matching.scale import NO, answers_in
from simfuse.matching.sides import Scored, Sides
from simfuse.measures.splits import has_pairs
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


class Matcher(Changing):
    """Ranks people by the harmonic mean of how much each wants the other, over any model.

    In a large market, a list is drawn from the user's `candidates` favourites and from their admirers.
    """

    def __init__(
        self, model: str | Method | None = None, *, candidates: int = CANDIDATES, **model_settings: Any
    ) -> None:
        self.method = registry.resolve(model, **model_settings)
        self.candidates: int = settings.checked("candidates", candidates, settings.Count)
        self._sides: Sides | None = None
        self._reading_notes: list[str] = []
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
            users, others = entries.places
            if not np.isin(users.pool[users.pool != LEFT_OUT], others.pool).any():
                raise SimfuseError("No pool has people of both sides: list both in the groups file.")
            forward = backward = Direction.fit(self.method, entries.answers, others.cohorts())
            if entries.reverse is not None:
                backward = Direction.fit(self.method, entries.reverse, users.cohorts())
        self._sides, self._reading_notes = Sides.of(entries, forward, backward), entries.notes
        self._markets = {}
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
        asked = self.sides.forward.people(user, history, strict)
        return self._lists(asked, n, balance, include_seen, exclude, rank_by)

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
            return self._lists(None, n, balance, include_seen, exclude, rank_by)

    def concentration(self, lists: pl.DataFrame) -> market.Concentration:
        """How far a few people fill these lists. `describe()` puts it in words."""
        people, sides = self.ratings.items, self.sides
        times_listed = np.bincount(people.locate(lists["item"]), minlength=len(people))
        return market.Concentration.of(times_listed[sides.available() & (sides.others.pool != LEFT_OUT)])

    def open_to(self, asked: People) -> Mask:
        """Whom the matching rules let this one person be offered, answered or not."""
        everyone = np.arange(len(self.ratings.items), dtype=np.int32)
        allowed = self.sides.rules(asked, include_seen=True).allow(np.zeros_like(everyone), everyone)
        answered = self.sides.backward.admirers(asked).columns.astype(np.int32)
        replies = self.sides.score(asked, np.zeros_like(answered), answered).backward
        allowed[answered[replies.verdicts == NO]] = False
        return allowed

    def score(self, pairs: Any, *, strict: bool = False) -> pl.DataFrame:
        """Both directions and their harmonic mean for each row of a frame, file or list, in order."""
        from simfuse.io.query_files import read_pairs

        sides, table = self.sides, read_pairs(pairs, self.ratings.schema)
        (users, rows), (items, columns) = Ids.factorize(table["user"]), Ids.factorize(table["item"])
        asked = sides.forward.people(users.values, strict=strict)
        others = sides.backward.people(items.values, strict=strict)
        return self._titled(sides.between(asked, rows, others, columns).frame(asked.ids, others.ids))

    def mutual(self, user: Any = None, *, exclude: Any = None, strict: bool = False) -> pl.DataFrame:
        """The pairs who have both said yes, each once and the best first; or those of one person."""
        sides = self.sides.excluding(exclude)
        asked = sides.forward.everyone() if user is None else sides.forward.people(user, strict=strict)
        admirers = sides.backward.admirers(asked)
        rows, items = admirers.rows(), admirers.columns.astype(np.int32)
        kept = sides.rules(asked, include_seen=True).allow(rows, items)
        kept &= has_pairs(answers_in(asked.histories.interactions), rows, items)
        if user is None and sides.shared:
            kept &= asked.histories.own[rows] < items
        pairs = sides.score(asked, rows[kept], items[kept])
        pairs = pairs.take(pairs.mutual())
        best_first = np.argsort(-pairs.scores(), kind="stable")
        return self._titled(pairs.take(best_first).frame(asked.ids, self.ratings.items.values))

    def assign(self, *, exclude: Any = None) -> pl.DataFrame:
        """A stable assignment within capacities: a row for each pair, then each person left over, with `why`."""
        if any(self.ratings.users.find(name) < 0 for name in self.recent.events):
            return self.refit().assign(exclude=exclude)  # so that new people take part
        return self._titled(assignment.assign(self.sides.excluding(exclude))).select(pl.exclude("why"), "why")

    def explain(self, user: Any, item: Any, *, history: Any = None, strict: bool = False) -> pl.DataFrame:
        """What lies behind `forward` and behind `backward`. Each direction's contributions sum to it."""
        forward, backward = self.sides.forward, self.sides.backward
        asked, other = forward.people(user, history, strict), backward.people(id_text(item), strict=strict)
        if len(asked.ids) != 1:
            raise SimfuseError("An explanation is for one pair at a time.")
        parts = {"forward": forward.explanation(asked, other), "backward": backward.explanation(other, asked)}
        frames = [part.select(pl.lit(name).alias("direction"), pl.all()) for name, part in parts.items()]
        return pl.concat(frames, how="vertical_relaxed")

    def other_side(self) -> Matcher:
        """The same matcher as the people of the `reverse` file see it. The two share their events."""
        if self.sides.shared:
            raise SimfuseError(
                f"There is only one set of people here: another side needs {option('reverse')}."
            )
        return self._over(self.sides.turned(), self.candidates)

    def with_rules(self, *, exclude: Any = None, candidates: int | None = None) -> Matcher:
        """The same matcher with more exclusions, or another number of candidates. The two share their events."""
        if exclude is None and candidates in (None, self.candidates):
            return self
        return self._over(
            self.sides.excluding(exclude), self.candidates if candidates is None else candidates
        )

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
            if name != account:
                self._sides = without(self.sides, name, account)
        self.model.apply(changes[done:])
        return self

    @property
    def needs_erasing(self) -> bool:
        return self.sides.forward.model.needs_erasing or self.sides.backward.model.needs_erasing

    def current(self) -> Entries:
        """What a refit learns from: the answers as they now stand, with no trace of those forgotten."""
        return revised(self.sides)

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
            "groups": self.sides.groups,
            "excluded": self.sides.excluded,
            "markets": self._markets,
        }

    @classmethod
    def from_tree(cls, tree: model_file.Tree) -> Self:
        forward = Direction.from_tree(tree["forward"])
        backward = forward if tree["backward"] is None else Direction.from_tree(tree["backward"])
        reverse = None if backward is forward else backward.model.ratings
        entries = Entries(forward.model.ratings, reverse, tree["groups"], tree["excluded"])
        matcher = cls(forward.model.method, candidates=tree["candidates"])
        matcher._sides, matcher._markets = Sides.of(entries, forward, backward), tree["markets"]
        return matcher

    @property
    def sides(self) -> Sides:
        if self._sides is None:
            raise SimfuseError("This matcher is not fitted yet: call fit(data) first.")
        return self._sides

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
        sides, ratings = self.sides, self.ratings
        ends = [(ratings.users, sides.users)] + ([] if sides.shared else [(ratings.items, sides.others)])
        missing = [people.take(np.flatnonzero(places.pool == LEFT_OUT)) for people, places in ends]
        return self._reading_notes + [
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
        fitted = "{data}, {people} people".format_map(self.summary()) if self._sides else "not fitted"
        return f"<Matcher over {self.name}: {fitted}>"

    def _over(self, sides: Sides, candidates: int) -> Matcher:
        matcher = Matcher(self.method, candidates=candidates)
        matcher._sides, matcher._reading_notes = sides, self._reading_notes
        return matcher

    def _market(self, include_seen: bool, known: tuple[People, Scored] | None = None) -> Floats:
        """B of the market model. `known` is everyone with their offers, if those are at hand."""
        sides, name = self.sides, "seen" if include_seen else "unseen"
        if name not in self._markets:
            asked = known[0] if known else sides.forward.everyone()
            pairs = known[1] if known else sides.offers(asked, self.candidates, include_seen)
            self._markets[name] = market.settle(pairs, sides.capacities(asked), sides.others.capacity)
        return self._markets[name]

    def _lists(
        self, people: People | None, n: int, balance: bool, include_seen: bool, exclude: Any, rank_by: str
    ) -> pl.DataFrame:
        """For these people, or for everyone."""
        settings.checked("rank_by", rank_by, RankMatchesBy)
        n = checked_length(n, len(self.ratings.items))
        asked = people or self.sides.forward.everyone()
        pairs = self.sides.excluding(exclude).offers(asked, max(n, self.candidates), include_seen)
        merits = pairs.scores() if rank_by == "score" else pairs.forward.values
        if balance:
            whole_market = people is None and n <= self.candidates and exclude is None
            offered = self._market(include_seen, (asked, pairs) if whole_market else None)
            merits = market.shares(pairs, self.sides.capacities(asked), offered)
        # No merit is negative, so its bits sort as it does. The pairs come in order of row, and then of id.
        order = np.argsort((pairs.rows.astype(np.int64) << 32) - merits.view(np.int32), kind="stable")
        starts = np.searchsorted(pairs.rows, np.arange(len(asked.ids), dtype=np.int32)).astype(np.int32)
        ranks = np.arange(1, len(order) + 1, dtype=np.int32) - starts[pairs.rows]
        listed = order[ranks <= n]
        frame = pairs.take(listed).frame(asked.ids, self.ratings.items.values)
        frame.insert_column(1, pl.Series("rank", ranks[ranks <= n]))
        return self._titled(frame.with_columns(balanced=as_written(merits[listed])) if balance else frame)

    def _titled(self, frame: pl.DataFrame) -> pl.DataFrame:
        catalogue = self.ratings.catalogue
        if catalogue is None or not catalogue.has_titles:
            return frame
        return frame.with_columns(catalogue.column("title", frame["item"]))
