"""What requests and answers hold, and the limits on them. The OpenAPI document is made from these."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool
from starlette.convertors import PathConvertor, register_url_convertor

from simfuse.data.ids import id_text

MOST_BODY_BYTES = 4 * 2**20
MOST_IN_A_BATCH = 10_000
MOST_LISTED = 1000
MOST_ID_CHARACTERS = 1000


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # that of `path` stops at a line feed


register_url_convertor("text", _AnyText())  # a route takes any id as `{id:text}`


def _as_text(value: Any) -> Any:
    return id_text(value) if type(value) in (int, float) else value


_FROM_NUMBERS = BeforeValidator(_as_text, json_schema_input_type=str | int)

Name = Annotated[str, Field(min_length=1, max_length=MOST_ID_CHARACTERS)]
Id = Annotated[Name, _FROM_NUMBERS]
Ids = Annotated[list[Id] | None, Field(max_length=MOST_IN_A_BATCH)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Length = Annotated[int, Field(ge=1, le=MOST_LISTED, description="The length of the list.")]
Attribute = Annotated[str, Field(pattern=r"^\w[\w .-]{0,63}$")]
Text = Annotated[str, Field(max_length=10_000), _FROM_NUMBERS]
Values = Annotated[list[Text], Field(max_length=MOST_LISTED)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass for no filter


class Pair(Request):
    user: Id
    item: Id


def _example(**fields: Any) -> ConfigDict:
    """What /docs fills in. It must run on any data."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Event(Pair):
    model_config = _example(user="visitor-1", item="example-item")

    rating: Number | None = None
    event: Name | None = Field(None, description="Its kind, such as view, buy, return, hide or unhide.")
    quantity: Number | None = None
    time: Id | None = Field(None, description="Epoch seconds, or ISO 8601. Default: now.")
    id: Id | None = Field(None, description="An event with an id that has come before is left out.")


class Undo(Request):
    model_config = _example(item="example-item")

    item: Id


class Merge(Request):
    model_config = _example(into="account-1")

    into: Id


class ItemChange(BaseModel):
    """Any other field is an attribute too."""

    model_config = ConfigDict(extra="allow") | _example(
        item="example-item", title="An example", available=False
    )
    __pydantic_extra__: dict[Attribute, Text | Values | None]

    item: Id
    title: Text | None = None
    available: StrictBool | None = Field(None, description="Lists leave out an item that is not available.")
    attributes: dict[Attribute, Text | Values | None] = {}


class Refusal(BaseModel):
    detail: str
    field: str | None


Row = TypeVar("Row")


class Items(BaseModel, Generic[Row]):
    items: list[Row]


class Accepted(BaseModel):
    accepted: int
    ignored: int = Field(
        default=0, description="Repeated ids, and events that the model's options leave out."
    )


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    generation: int = Field(description="Goes up with a new model, once every deleted user is erased.")
    refitting: bool
    refit_error: str | None = None
    reload_error: str | None = None
    pending: int = Field(description="Events and other changes since the model's fit.")
    pending_erasures: int = Field(description="Deletions whose user is still on the disk.")
    model: str
    matcher: bool
    feedback: str | None = None
    scale: list[float] | None = None
    users: int
    items: int
    ratings: int
