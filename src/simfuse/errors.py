"""The one error that a user's mistake raises, and the hints that go in it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec
from inspect import signature

_naming_flags = False


class SimfuseError(ValueError):
    """Bad input or a bad setting. The message says what to change."""


def option(name: str, value: object = None) -> str:
    """An option as its reader would type it: `--missing 99` on the command line, and else `missing=99`."""
    if not _naming_flags:
        return name if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


@contextmanager
def naming_flags(chosen: bool = True) -> Iterator[None]:
    """Within this, messages in every thread name flags and not keywords."""
    global _naming_flags
    before, _naming_flags = _naming_flags, chosen
    try:
        yield
    finally:
        _naming_flags = before


def did_you_mean(typed: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a leading space, or nothing if there are none."""
    from rapidfuzz import fuzz, process

    nearest = process.extractOne(typed, list(choices), scorer=fuzz.ratio, processor=str.casefold)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def suggesting_keywords[**Parameters, Result](
    call: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Makes a misspelt keyword of a public call an error that names the nearest one."""
    known = signature(call).parameters.keys() - {"self"}

    @wraps(call)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if not known.issuperset(keywords):
            name = min(keywords.keys() - known)
            raise SimfuseError(f"{call.__name__} has no option {name!r}.{did_you_mean(name, sorted(known))}")
        return call(*arguments, **keywords)

    return checked


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are there."""
    if not all(find_spec(module) for module in modules):
        raise SimfuseError(
            f"This needs the {extra} extra (simfuse[{extra}]): "
            f'run pip install ".[{extra}]" in your copy of simfuse.'
        )
