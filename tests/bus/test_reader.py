import pytest

pytestmark = pytest.mark.oldest_server

# More than one pull fetches, so that the server still has some to send.
COUNT = 600


async def filled(bus):
    config = {"name": "READ", "subjects": ["read.>"], "allow_rollup_hdrs": True}
    await bus.jetstream.ensure_stream(config)
    for number in range(COUNT):
        await bus.writer.stored(f"read.in.{number}", {"Number": str(number)}, b"body")
        await bus.writer.stored("read.out", {}, b"")


@pytest.mark.parametrize("headers_only", [False, True])
async def test_a_rollup_during_a_scan_hides_no_other_subject(bus, headers_only):
    await filled(bus)
    scan = bus.reader.scan("READ", "read.in.*", headers_only=headers_only)
    found = [await anext(scan)]
    await bus.writer.stored("read.in.new", {"Number": str(COUNT), "Nats-Rollup": "sub"}, b"body")
    found += [each async for each in scan]
    assert [int(each.headers["Number"]) for each in found] == list(range(COUNT + 1))
    assert {each.data for each in found} == {b"" if headers_only else b"body"}


async def test_a_purge_of_old_messages_during_a_scan_hides_no_other_subject(bus):
    await filled(bus)
    await bus.writer.stored("read.in.400", {"Number": str(COUNT)}, b"body")
    scan = bus.reader.scan("READ", "read.in.*")
    found = [await anext(scan)]
    await bus.jetstream.call("STREAM.PURGE.READ", {"filter": "read.in.400", "keep": 1})
    found += [each async for each in scan]
    wanted = [number for number in range(COUNT + 1) if number != 400]
    assert [int(each.headers["Number"]) for each in found] == wanted
