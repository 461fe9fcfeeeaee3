"""The types and limits that all routes share. The OpenAPI document is made from such types."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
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
Text = Annotated[str, Field(max_length=10_000), _FROM_NUMBERS]
Values = Annotated[list[Text], Field(max_length=MOST_LISTED)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass for no filter


class Pair(Request):
    user: Id
    item: Id


def example(**fields: Any) -> ConfigDict:
    """What /docs fills in. It must run on any data."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Items[Row](BaseModel):
    items: list[Row]
