"""The names of events that have a usual meaning, and the codes that `Interactions.kinds` holds for them."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

Kinds = NDArray[np.uint8]

HIDES = ("hide", "dislike", "not_interested", "thumbs_down")
RETURNS = ("return", "refund", "remove_from_cart")
_CHOICES = (
    *("view", "click", "cart", "add_to_cart", "buy", "purchase", "order", "like", "thumbs_up", "rate"),
    *("play", "watch", "listen", "read", "visit", "save", "wishlist", "favorite", "share", "download"),
)
# Model files hold these codes, so new names go at the end. Code 0 is an event without a name.
USUAL_NAMES = ("", *HIDES, "unhide", *RETURNS, "seen", *_CHOICES)
UNHIDE, SEEN, VIEW = (USUAL_NAMES.index(name) for name in ("unhide", "seen", "view"))
MOST_NAMES = 256  # a code is one byte; events with further names count, but lose their name


def plain_name(name: str) -> str:
    """`Not interested`, `not-interested` and `NOT_INTERESTED` are one name."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().lower())


def is_hide_or_unhide(kinds: Kinds) -> NDArray[np.bool_]:
    return (kinds > 0) & (kinds <= UNHIDE)


def is_return(kinds: Kinds) -> NDArray[np.bool_]:
    return (kinds > UNHIDE) & (kinds < SEEN)


def is_negative(kinds: Kinds) -> NDArray[np.bool_]:
    """A hide, an unhide or a return: no choice of the item."""
    return (kinds > 0) & (kinds < SEEN)
