"""The signals behind a list. To add one, write its file and name it here."""

from simfuse.methods.learned_lists.signals import (
    again,
    closest,
    follows,
    joint_weights,
    liking,
    popularity,
    precedes,
    same_step,
    taken_up,
    together,
    trending,
    two_hops,
)

SIGNALS = [
    *popularity.SIGNALS,
    *trending.SIGNALS,
    *together.SIGNALS,
    *taken_up.SIGNALS,
    *two_hops.SIGNALS,
    *joint_weights.SIGNALS,
    *follows.SIGNALS,
    *precedes.SIGNALS,
    *same_step.SIGNALS,
    *again.SIGNALS,
    *liking.SIGNALS,
    *closest.SIGNALS,
]
