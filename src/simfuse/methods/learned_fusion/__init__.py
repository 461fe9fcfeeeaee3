"""The default model: sources of evidence, weighed by what held-out data says of them."""

from dataclasses import dataclass

from simfuse.methods.popular import Popular


@dataclass(frozen=True)
class LearnedFusion(Popular):
    """Needs no settings. With a `half_life`, such as "90d", old events fade."""
