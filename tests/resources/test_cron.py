import random
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.cron import Schedule

at = datetime.fromisoformat
CREATED = at("2026-01-01T00:00:07.25Z")
MINUTE = timedelta(minutes=1)


def ticks(schedule, moment, count):
    return [moment := schedule.next_after(moment, CREATED) for _ in range(count)]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [  # After Thursday, 1 January 2026.
        ("*/20 * * * * *", ["01-01 00:00:20", "01-01 00:00:40", "01-01 00:01"]),
        ("*/90 * * * *", ["01-01 01:00", "01-01 02:00"]),
        ("50/5 3 ? * ?", ["01-01 03:50", "01-01 03:55", "01-02 03:50"]),
        ("0 0 * * 0", ["01-04 00:00", "01-11 00:00"]),
        ("0 0 * * SUN-mon", ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
        ("0 0 * * mon-fri/2", ["01-02 00:00", "01-05 00:00", "01-07 00:00"]),
        ("0 0 1 jan-jun/2 *", ["03-01 00:00", "05-01 00:00"]),
        ("0 0 13 * fri", ["01-02 00:00", "01-09 00:00", "01-13 00:00"]),
        ("0 0 */10 * sat", ["01-03 00:00", "01-10 00:00", "01-11 00:00"]),
        ("0 0 */1 * sat", ["01-03 00:00", "01-10 00:00", "01-17 00:00"]),
        ("0 0 31 * *", ["01-31 00:00", "03-31 00:00"]),
        ("0 0 30 2 mon", ["02-02 00:00"]),
        ("0 9 * * 7", ["01-04 09:00", "01-11 09:00"]),
        ("0 9 * * 6-7", ["01-03 09:00", "01-04 09:00", "01-10 09:00"]),
        ("0 9 * * sat-sun", ["01-03 09:00", "01-04 09:00", "01-10 09:00"]),
        ("0 9 * * 1/2", ["01-02 09:00", "01-05 09:00"]),
        ("0 18 L * *", ["01-31 18:00", "02-28 18:00", "03-31 18:00", "04-30 18:00"]),
        ("0 18 15,l 2 ?", ["02-15 18:00", "02-28 18:00"]),
        ("0 18 L * mon#1", ["01-05 18:00", "01-31 18:00", "02-02 18:00"]),
        ("0 0 * * 5L", ["01-30 00:00", "02-27 00:00"]),
        ("0 0 * * 7#5", ["03-29 00:00", "05-31 00:00"]),
        ("@hourly", ["01-01 01:00"]),
        (" @daily ", ["01-02 00:00"]),
        ("@weekly", ["01-04 00:00"]),
        ("@monthly", ["02-01 00:00"]),
        ("TZ=Asia/Kolkata @midnight", ["01-01 18:30"]),
        ("CRON_TZ=America/New_York 0 9 * * *", ["01-01 14:00"]),
        ("@every 1h30m", ["01-01 01:30:07.25", "01-01 03:00:07.25"]),
        ("@every 2.9s", ["01-01 00:00:09.25"]),
        ("@every 10ms", ["01-01 00:00:08.25"]),
    ],
)
def test_forms_and_meanings(cron, expected):
    found = ticks(Schedule.parse(cron), CREATED, len(expected))
    assert found == [at(f"2026-{text}").replace(tzinfo=UTC) for text in expected]


def test_every_counts_from_creation():
    schedule = Schedule.parse("@every 1h")
    assert schedule.next_after(at("2026-06-01T10:30Z"), CREATED) == at("2026-06-01T11:00:07.25Z")
    assert schedule.next_after(at("2020-01-01T00:00Z"), CREATED) == at("2026-01-01T01:00:07.25Z")


def test_far_ticks_and_the_end_of_the_calendar():
    assert ticks(Schedule.parse("0 0 29 2 *"), at("2096-03-01T00:00Z"), 1) == [
        at("2104-02-29T00:00Z")
    ]
    for cron in ("@yearly", "@every 400d", "0 0 * * mon"):
        assert ticks(Schedule.parse(cron), at("9999-12-30T00:00Z"), 1) == [None]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "03-08T00:00-05", ["03-08T03:00-04", "03-09T02:30-04"]),
        ("0 0 * * *", "03-08T00:00-05", ["03-09T00:00-04"]),
        ("30 1 * * *", "11-01T00:00-04", ["11-01T01:30-04", "11-02T01:30-05"]),
        ("30 1 * * *", "11-01T01:10-05", ["11-02T01:30-05"]),
        ("*/30 * * * *", "03-08T01:00-05", ["03-08T01:30-05", "03-08T03:00-04", "03-08T03:30-04"]),
        ("*/30 * * * *", "11-01T01:00-04", ["11-01T01:30-04", "11-01T01:00-05", "11-01T01:30-05"]),
        ("@hourly", "11-01T00:30-04", ["11-01T01:00-04", "11-01T01:00-05", "11-01T02:00-05"]),
    ],
)
def test_the_days_that_clocks_change(cron, after, expected):
    found = ticks(Schedule.parse(cron, "America/New_York"), at(f"2026-{after}"), len(expected))
    assert found == [at(f"2026-{text}") for text in expected]


# Three days around changes of an hour, of half an hour, at midnight, and of a whole day.
CHANGES = [
    ("Europe/Berlin", "2026-03-28"),
    ("Europe/Berlin", "2026-10-24"),
    ("America/New_York", "2026-03-07"),
    ("America/New_York", "2026-10-31"),
    ("Europe/Dublin", "2026-10-24"),
    ("Australia/Lord_Howe", "2026-04-03"),
    ("Australia/Lord_Howe", "2026-10-02"),
    ("America/Havana", "2024-03-09"),
    ("America/Santiago", "2024-04-06"),
    ("Pacific/Apia", "2011-12-29"),
]


@cache
def clock(zone, day):
    """Each minute of three days, with what the zone's clock shows then."""
    instants = (at(f"{day}T00:00Z") + MINUTE * n for n in range(3 * 1440))
    return [(now, now.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for now in instants]


def brute_force(minutes, fits, paced):
    if paced:
        return [now for now, face in minutes[1:] if fits(face)]
    found, highest = [], minutes[0][1]
    for now, face in minutes[1:]:
        reached = (highest + MINUTE * n for n in range(1, (face - highest) // MINUTE + 1))
        if any(map(fits, reached)):
            found.append(now)
        highest = max(highest, face)
    return found


def random_line(rng, today):
    def field(everything, likely):
        shape = rng.choice(["star", "star", "step", "list", "list"])
        if shape == "star":
            return rng.choice("*?"), set(everything)
        if shape == "step":
            step = rng.randint(2, len(everything))
            return f"*/{step}", set(everything[::step])
        values = rng.sample(likely, rng.randint(1, 3))
        return ",".join(map(str, values)), set(values)

    near = [(today + timedelta(days=n)).day for n in range(3)]
    texts, (minutes, hours, days, weekdays) = zip(
        field(range(60), [0, 15, 30, 45, 59]),
        field(range(24), [0, 1, 2, 3, 23]),
        field(range(1, 32), near),
        field(range(7), [5, 6, 0, 1]),
        strict=True,
    )
    both_or_either = all if {texts[2], texts[3]} & {"*", "?"} else any

    def fits(face):
        on_day = (face.day in days, face.isoweekday() % 7 in weekdays)
        return face.minute in minutes and face.hour in hours and both_or_either(on_day)

    paced = texts[0][0] in "*?" or len(hours) == 24
    return "{} {} {} * {}".format(*texts), fits, paced


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_against_brute_force(zone, day):
    minutes = clock(zone, day)
    first, last = minutes[0][0], minutes[-1][0]
    offsets = [face - now.replace(tzinfo=None) for now, face in minutes]
    change = minutes[offsets.index(offsets[-1])][0]
    assert change > first
    rng = random.Random(f"{zone} {day}")
    for _ in range(40):
        line, fits, paced = random_line(rng, first)
        expected = brute_force(minutes, fits, paced)
        schedule = Schedule.parse(line, zone)
        moments = [change + timedelta(seconds=rng.uniform(-5000, 5000)) for _ in range(10)]
        moments += [first, change, *sorted(expected, key=lambda tick: abs(tick - change))[:10]]
        for moment in moments:
            found = schedule.next_after(moment.astimezone(schedule.zone), CREATED)
            wanted = next((tick for tick in expected if tick > moment), None)
            assert (found if found <= last else None) == wanted, (line, moment)
        for _ in range(3):
            after, until = sorted(rng.choices([*moments, last], k=2))
            wanted = max((tick for tick in expected if after < tick <= until), default=None)
            assert schedule.latest_until(after, until, CREATED) == wanted, (line, after, until)


@pytest.mark.parametrize(
    ("cron", "latest"),
    [
        ("* * * * * *", "2076-05-05T10:20:30Z"),
        ("@every 1m", "2076-05-05T10:20:07.25Z"),
        ("* * * 1 1 *", "2076-01-01T23:59:59Z"),
    ],
)
def test_catching_up_on_fifty_years_visits_few_ticks(cron, latest, monkeypatch):
    schedule = Schedule.parse(cron)
    visits, next_after = [], schedule.next_after
    monkeypatch.setattr(schedule, "next_after", lambda *a: visits.append(a) or next_after(*a))
    assert schedule.latest_until(CREATED, at("2076-05-05T10:20:30.5Z"), CREATED) == at(latest)
    assert len(visits) < 40


@pytest.mark.parametrize(
    ("cron", "column", "cause"),
    [
        ("", 1, "0 fields"),
        ("* * * *", 8, "4 fields"),
        ("0 0 0 * * * 2026", 13, "7 fields"),
        ("60 * * * * *", 1, "second: '60'"),
        ("60 * * * *", 1, "minute: '60'"),
        ("0 1,24 * * *", 5, "hour: '24'"),
        ("0 22-2 * * *", 3, "hour: .*22-23,0-2"),
        ("*/0 * * * *", 1, "minute: the step"),
        ("0 0 15W * *", 5, "day of month: '15W'"),
        ("0 L * * *", 3, "hour: 'L'"),
        ("0 0 * january *", 7, "month: .*jan to dec"),
        ("0 0 * * 8", 9, "from 0 to 7"),
        ("0 0 * * 1#6", 9, "day of week"),
        ("0 0 30 2 *", 5, "never fire"),
        ("0 0 31 apr,jun ?", 5, "never fire"),
        ("@reboot", 1, "@every or one of"),
        ("@daily 5", 8, "nothing may follow"),
        ("@every", 7, "empty"),
        ("@every 5", 8, "no unit"),
        ("@every -5s", 8, "more than zero"),
        ("TZ=Europe/Berln @daily", 4, "such as Europe/Berlin"),
        ("TZ=UTC 0 25 * * *", 10, "hour"),
    ],
)
def test_a_bad_line_points_at_the_wrong_part(cron, column, cause):
    with pytest.raises(Invalid, match=f"column {column}: .*{cause}"):
        Schedule.parse(cron)


@pytest.mark.parametrize("zone", ["Europe", "../zone", "/zone", "localtime", "+02:00", "a\0"])
def test_a_bad_zone(zone):
    with pytest.raises(Invalid, match="unknown time zone"):
        Schedule.parse("@daily", zone)


def test_two_zones_that_differ_are_refused():
    with pytest.raises(Invalid, match="only once"):
        Schedule.parse("TZ=Asia/Tokyo @daily", "Europe/Berlin")
