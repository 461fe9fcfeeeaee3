"""A result frame that also says what it means."""

from collections.abc import Sequence
from html import escape
from typing import Any

import polars as pl


class ResultTable(pl.DataFrame):
    """The rows that the command prints, with the sentences that it says beside them."""

    # Polars makes the frames that derive from this one without calling __init__.
    notes: Sequence[str] = ()  # how the figures were measured
    verdict: Sequence[str] = ()  # what they show

    def __init__(self, frame: Any = None, notes: Sequence[str] = (), verdict: Sequence[str] = ()) -> None:
        super().__init__(frame)
        self.notes, self.verdict = notes, verdict

    def __str__(self) -> str:
        with pl.Config(float_precision=4, fmt_str_lengths=100):
            return "\n".join([super().__str__(), *self.verdict, *self.notes])

    def _repr_html_(self, **options: Any) -> str:
        with pl.Config(float_precision=4, fmt_str_lengths=100):
            table = super()._repr_html_(**options)
        verdict = "".join(f"<p>{escape(sentence)}</p>" for sentence in self.verdict)
        return f"{table}{verdict}<p><small>{escape(' '.join(self.notes))}</small></p>"
