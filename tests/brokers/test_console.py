"""The console, in Chromium, with an outside broker."""

from tests.console.conftest import arrive, browser  # noqa: F401


def test_the_console_shows_what_a_broker_dropped(browser, bridged, redis_streams, platform):  # noqa: F811
    flow = bridged(redis_streams).function("return text()")
    flow.connect().ready()
    with redis_streams.client().pipeline() as adding:
        for number in range(5):
            adding.xadd(flow.input, {"body": number}, maxlen=2, approximate=False)
        adding.execute()
    user = arrive(browser, platform, platform.token)
    user.open(f"triggers/topic/default/{flow.name}")
    user.sees("Lost records")
    user.sees("3 entries of stream")
