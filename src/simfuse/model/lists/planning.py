"""From people and options to the job that makes their lists, with notes on what the caller may not expect."""

from simfuse.arrays.top_lists import Eligible
from simfuse.data.interactions import Histories
from simfuse.errors import option
from simfuse.methods import registry
from simfuse.model.lists import filters
from simfuse.model.lists.borrowing import plan_borrowing
from simfuse.model.lists.cutting import Cut, Limit
from simfuse.model.lists.list_options import ListOptions, ListRules, OptionError, Tell, as_several
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.route import ListJob, cut_of
from simfuse.model.people import People
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Mask


def plan_lists(
    scorer: Scorer, table: ListableItems, available: Mask, people: People, options: ListOptions, tell: Tell
) -> ListJob:
    """`available` marks the trained items that may be listed at all."""
    histories = aimed(scorer, people.histories, options)
    if options.rank_by == "rating" and not histories.explicit:
        raise OptionError("rank_by", "needs ratings, but this model was fitted on clicks: leave it out.")
    allowed, pairs = filters.allowed_items(table, available, options, tell)
    if options.context is not None and options.kind != "new" and not options.include_seen:
        allowed = allowed & ~filters.mask_of(table.locate(as_several(options.context)), table.size)
    banned = filters.banned_items(histories, options)
    others = filters.also_banned(table, people, pairs)
    if others is not None:
        banned = filters.united(banned, others)
    borrowing = None
    if options.kind == "new" and options.rank_by == "score":
        borrowing = plan_borrowing(table, allowed, others, named=options.only is not None)
    eligible, cut = Eligible(allowed[: table.trained], banned), plan_cut(scorer, table, options)
    predicted, explained_by = histories.explicit, table.ratings if options.why else None
    kind, rank_by = options.kind, options.rank_by
    return ListJob(scorer, histories, eligible, cut, kind, rank_by, borrowing, predicted, explained_by)


def plan_cut(scorer: Scorer, table: ListableItems, rules: ListRules) -> Cut:
    limits = []
    for name, most in rules.limits().items() if rules.max_per else ():
        limits.append(Limit(table.attribute(name, "max_per").values, most))
    return cut_of(scorer, table.ratings, rules, limits)


def aimed(scorer: Scorer, histories: Histories, options: ListOptions) -> Histories:
    """The histories with the aim that was asked for. They come with the default for their data and context."""
    aim = options.aim or histories.aim
    if not scorer.method.answers_aims:
        if options.aim is not None:
            name = registry.describe(scorer.method).partition(":")[0]
            problem = f"needs the default model, since {name} has one list for every aim: leave it out."
            raise OptionError("aim", problem)
        aim = "any"
    if aim == histories.aim:
        return histories
    return Histories(histories.interactions, histories.own, histories.hidden, aim)


def why_empty(rules: ListRules, allowed: Mask, otherwise: str) -> str:
    """A note for a list with nothing in it."""
    given = [option(name) for name in ("only", "where", "exclude") if getattr(rules, name) is not None]
    named = " and ".join(given)
    if not allowed.any():
        cause = f"no item that can be listed passes {named}" if given else "no item is available"
    elif rules.offset:
        cause = f"it ends before {option('offset', rules.offset)}"
    else:
        cause = f"{otherwise}, among those that pass {named}" if given else otherwise
    return f"The list is empty: {cause}."


def why_no_list(job: ListJob, options: ListOptions) -> str:
    if len(job.histories) == 0:
        return "There is no list, since no user was given."
    cause = "they have had or hidden every item"
    if job.kind == "again":
        cause = "there is no item that they have had and may want again"
    return why_empty(options, job.eligible.allowed, cause)
