"""The state folder: a log of pending changes, and the generation of the model that they apply to."""

from simfuse.serve.state.copies import back_up, exported
from simfuse.serve.state.served import is_blank, items_are_users

__all__ = ["back_up", "exported", "is_blank", "items_are_users"]
