"""What a step returns or raises comes back from its record as it was."""

import dataclasses
import threading
from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar
from zoneinfo import ZoneInfo

import pytest
import requests
from fissile_sdk.workflows import failures, values
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    RootModel,
    SecretStr,
    ValidationError,
    model_validator,
)

T = TypeVar("T")
PARIS = datetime(2030, 3, 30, 12, tzinfo=ZoneInfo("Europe/Paris"))


class Booking(BaseModel):
    ref: str = Field("", alias="Ref")


class Flight(Booking):
    seat: str


class Trip(BaseModel):
    model_config = ConfigDict(extra="allow")

    booking: Booking | None = None
    anything: Any = None
    hidden: int = Field(0, exclude=True)
    cents: Annotated[int, AfterValidator(lambda euros: 100 * euros)] = 0
    link: HttpUrl | None = None


class Page(BaseModel, Generic[T]):
    items: list[T]


class Derived(BaseModel):
    number: int
    _twice: int = 0

    @model_validator(mode="after")
    def _derive(self):
        self._twice = 2 * self.number
        return self


class Names(RootModel[list[str]]):
    pass


class Login(BaseModel):
    password: SecretStr


@dataclasses.dataclass(frozen=True, slots=True)
class Leg:
    booking: Booking
    leaves: datetime


@dataclasses.dataclass
class Taxed:
    price: Decimal

    def __post_init__(self):
        self.price *= 2


def replayed(value):
    return values.restore(*values.record(value, lambda: None), lambda: None)


def raised_again(error):
    return failures.restore_error(failures.record_error(error))


@pytest.mark.parametrize(
    "value",
    [
        PARIS,
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        Trip(booking=Flight(Ref="r", seat="1A")),
        Trip(anything={1: Decimal("1.10")}, hidden=3, more=b"\xff"),
        Trip(cents=2, link="https://example.com/a"),
        [Trip(), Trip(anything=PARIS)],
        Page(items=[Flight(seat="3C")]),
        Page[Booking](items=[Booking()]),
        Derived(number=2),
        Names(["a"]),
        Leg(Flight(seat="2B"), PARIS),
        Taxed(Decimal(3)),
        defaultdict(list, {"a": [timedelta(1)]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_result_comes_back_the_same(value):
    again = replayed(value)
    assert (again, repr(again)) == (value, repr(value))


def test_a_model_remembers_which_fields_were_given():
    assert replayed(Trip(anything=1)).model_dump(exclude_unset=True) == {"anything": 1}


def test_the_types_of_a_long_mixed_list_take_less_room_than_its_values():
    trips = [Trip(anything=Decimal(n) if n % 3 else None) for n in range(100)]
    text, types = values.record(trips, list)
    assert values.restore(text, types, list) == trips
    assert len(types) < len(text) / 4


def test_a_generic_model_of_no_plain_class_goes_by_the_annotation():
    def fetch() -> Page[int | None]: ...

    page = Page[int | None](items=[None, 1])
    assert repr(values.restore(*values.record(page, fetch), fetch)) == repr(page)


def test_a_class_with_no_name_of_its_own_goes_by_the_annotation():
    class Local(BaseModel):
        number: int

    def fetch() -> Local: ...

    assert values.restore(*values.record(Local(number=1), fetch), fetch) == Local(number=1)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (threading.Lock(), "type lock has no JSON form"),
        (Trip(anything=threading.Lock()), "type Trip has no JSON form"),
        ([Login(password="hunter2")], "a SecretStr would be readable"),
        (defaultdict(lambda: 1), "return dict"),
    ],
)
def test_a_result_that_would_come_back_changed_is_refused(value, problem):
    with pytest.raises(TypeError, match=problem):
        replayed(value)


def test_an_http_error_keeps_its_status_and_says_what_it_lacks():
    response = requests.Response()
    response.status_code = 404
    with pytest.raises(requests.HTTPError) as caught:
        response.raise_for_status()
    again = raised_again(caught.value)
    assert (type(again), again.response.status_code) == (requests.HTTPError, 404)
    with pytest.raises(AttributeError, match=r"HTTPError\.response .* 'text'; catch the exception"):
        _ = again.response.text


def test_a_validation_error_can_be_caught_as_one():
    with pytest.raises(ValidationError) as caught:
        Trip(hidden="{many}")
    again = raised_again(caught.value)
    assert type(again) is ValidationError
    assert again.errors(include_url=False) == caught.value.errors(include_url=False)
