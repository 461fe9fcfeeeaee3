"""The options that say how to read training data. The command line builds its flags from these."""

from dataclasses import dataclass, field
from typing import Any, Literal


def _option(description: str, metavar: str | None = "NAME") -> Any:
    return field(default=None, metadata={"help": description, "metavar": metavar})


@dataclass(frozen=True)
class ReadOptions:
    user_col: str | None = _option("The user column, by name or by number from 1.")
    item_col: str | None = _option("The item column.")
    rating_col: str | None = _option("The column of ratings or strengths.")
    time_col: str | None = _option("The time column.")
    feedback: Literal["explicit", "implicit"] | None = _option(
        "Whether values are ratings or strengths.", None
    )
