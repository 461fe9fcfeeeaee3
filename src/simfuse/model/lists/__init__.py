"""Top-n lists: draw a ranked pool after the filters, apply the rules, and cut."""

from simfuse.model.lists.list_options import checked_length  # noqa: F401  # TEMPORARY
