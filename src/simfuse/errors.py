"""The one error that a user's mistake raises, and the hints that go in it."""

from collections.abc import Iterable
from importlib.util import find_spec


class SimfuseError(ValueError):
    """Bad input or a bad setting. The message says what to change."""


def did_you_mean(typed: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a leading space, or nothing if there are none."""
    from rapidfuzz import fuzz, process

    nearest = process.extractOne(typed, list(choices), scorer=fuzz.ratio, processor=str.casefold)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are there."""
    if not all(find_spec(module) for module in modules):
        raise SimfuseError(
            f"This needs the {extra} extra (simfuse[{extra}]): "
            f'run pip install ".[{extra}]" in your copy of simfuse.'
        )
