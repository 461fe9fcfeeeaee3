"""What the answers of a model hold."""

from datetime import datetime

from pydantic import BaseModel, Field


class Noted(BaseModel):
    notes: list[str] | None = Field(
        None, description="Such as a value that no item has, or why the list is empty."
    )


class ListedItem(BaseModel):
    item: str
    score: float
    source: str
    title: str | None = None
    prediction: float | None = Field(None, description="On ratings, with `why`.")
    last_had: datetime | None = Field(None, description="With `kind=again`, where the data has dates.")
    why: str | None = None


class ItemList(Noted):
    items: list[ListedItem]


class Neighbour(BaseModel):
    """The neighbour is also given as `item` or `user`, with its similarity as `score`, as in any list."""

    neighbour: str
    similarity: float
    overlap: int
    item: str | None = None
    user: str | None = None
    score: float
    source: str | None = None
    title: str | None = None


class NeighbourList(Noted):
    items: list[Neighbour]


class LikelyUser(BaseModel):
    user: str
    score: float
    source: str | None = None


class Prediction(BaseModel):
    user: str
    item: str
    prediction: float
    source: str
    low: float | None = None
    high: float | None = None
    title: str | None = None
    distribution: dict[str, float] | None = None


class Match(BaseModel):
    item: str
    score: float
    forward: float
    backward: float
    balanced: float | None = None
    title: str | None = None


class Reason(BaseModel):
    direction: str | None = Field(None, description="Of a match: forward or backward.")
    kind: str
    user: str | None = None
    item: str | None = None
    title: str | None = None
    rating: float | None = None
    weight: float | None = None
    contribution: float
    text: str
    reason: bool | None = Field(None, description="True on the row that a list gives as its reason.")


class Explanation(BaseModel):
    of: str
    value: float = Field(description="The sum of the contributions; of a match, its score.")
    why: str | None = Field(None, description="Of a score: the reason as the list words it.")
    rows: list[Reason]
