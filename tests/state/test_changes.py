"""What a row of changes does to an entry, against applying them one by one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fissile.model.errors import FissileError
from fissile.model.state import Change, Entry, NotANumber, apply, number
from fissile.storage.state.entries import Entries
from tests.safety.properties import seeded
from tests.state.support import new_event

EVENT = new_event()
changes = st.builds(
    Change,
    kind=st.sampled_from(["add", "add", "set", "delete"]),
    value=st.sampled_from([b"1", b"-2", b"0.5"]),
    expect=st.sampled_from([None, None, None, 0]),
    ttl=st.sampled_from([None, 0.0, 5.0]),
    id=st.sampled_from(["", "a", "b", "c"]),
    event=st.just(EVENT),
    returns_value=st.just(True),
)


def shown(outcome):
    return type(outcome) if isinstance(outcome, FissileError) else (outcome.value, outcome.repeat)


@seeded(300)
@given(st.sampled_from([None, b"7", b'"text"']), st.lists(changes, max_size=6), st.booleans())
def test_changes_that_share_a_write_end_as_they_would_alone(value, row, room):
    entry = start = Entry(1, value)
    earlier, alone = {}, []
    for change in row:
        new, [outcome] = apply(entry, [change], earlier, room, now=100)
        alone.append(shown(outcome))
        if new:
            new.version, entry = entry.version + 1, new
            earlier |= {receipt.id: receipt for receipt in new.receipts}
    together, outcomes = apply(start, row, {}, room, now=100)
    assert [shown(each) for each in outcomes] == alone
    together = together or start
    assert (together.value, together.expires) == (entry.value, entry.expires)
    assert {receipt.id for receipt in together.receipts} == set(earlier)
    assert together.newest == (EVENT.accepted if earlier else 0)


@pytest.mark.parametrize("value", [b"true", b"NaN", b"1e999", b"", b"[1]", b"\xff", b"9" * 64])
def test_add_refuses_what_is_no_number_or_would_not_stay_one(value):
    new, [outcome] = apply(Entry(1, value), [Change("add", b"1")], {}, True, 0)
    assert (new, type(outcome)) == (None, NotANumber)


@seeded(200)
@given(st.binary(max_size=70) | st.text("0123456789-+.eE[ ", max_size=70).map(str.encode))
def test_any_bytes_are_a_number_or_none(text):
    assert type(number(text)) in (int, float, type(None))


@seeded(300)
@given(st.lists(st.text("a/.-é\0 *>", min_size=1, max_size=24), unique=True, max_size=8))
def test_subjects_are_distinct_and_sort_as_their_keys(keys):
    subject = Entries(None, "default", "shop").subject
    assert len({subject(key) for key in keys}) == len(keys)
    assert sorted(keys, key=subject) == sorted(keys, key=str.encode)
    assert all(token for key in keys for token in subject(key).split("."))
