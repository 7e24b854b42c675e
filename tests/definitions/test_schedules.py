from itertools import pairwise

import pytest

from ctrlflow.definitions.dates import read_date
from ctrlflow.definitions.schedules import Schedule

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
# Each with the hour on the wall that it skips or repeats.
CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z", 2),
    ("America/New_York", "2027-11-07T06:00Z", 1),
    ("Europe/Berlin", "2027-03-28T01:00Z", 2),
    ("Europe/Berlin", "2027-10-31T01:00Z", 2),
    ("America/Havana", "2027-03-14T05:00Z", 0),
    ("America/Havana", "2027-11-07T05:00Z", 0),
    ("America/Santiago", "2027-04-04T03:00Z", 23),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z", 1),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z", 2),
    ("Antarctica/Troll", "2027-10-31T01:00Z", 1),
]


def ticks_between(schedule, first, last):
    ticks = [schedule.after(first)]
    while (tick := schedule.after(ticks[-1])) <= last:
        ticks.append(tick)
    return ticks


@pytest.mark.parametrize(("zone", "change", "hour"), CHANGES)
def test_a_daily_job_ticks_once_a_day_from_wherever_one_looks(zone, change, hour):
    change = read_date(change)
    for minute in (0, 15, 45):
        schedule = Schedule(f"{minute} {hour} * * *", zone)
        assert schedule.local(change - 1).utcoffset() != schedule.local(change).utcoffset()
        ticks = ticks_between(schedule, change - 2 * DAY, change + 2 * DAY)
        walls = [schedule.local(tick) for tick in ticks]
        assert {(later.date() - wall.date()).days for wall, later in pairwise(walls)} == {1}
        for tick, wall in zip(ticks, walls, strict=True):
            assert ((wall.hour, wall.minute) == (hour, minute) or tick == change, wall.fold) == (True, 0)
        for now in range(change - 90 * MINUTE, change + 90 * MINUTE, 15 * MINUTE):
            assert schedule.after(now) == min(tick for tick in ticks if tick > now)
            assert schedule.latest(ticks[0], now) == max(tick for tick in ticks if tick <= now)


@pytest.mark.parametrize(("zone", "change", "hour"), CHANGES)
def test_a_frequent_job_keeps_its_cadence(zone, change, hour):
    schedule, change = Schedule("*/15 * * * *", zone), read_date(change)
    ticks = ticks_between(schedule, change - 3 * HOUR, change + 3 * HOUR)
    assert {later - tick for tick, later in pairwise(ticks)} == {15 * MINUTE}
    for tick in ticks[1:]:
        found = [schedule.latest(ticks[0], now) for now in (tick - 1, tick, tick + 1)]
        assert found == [tick - 15 * MINUTE, tick, tick]


def test_a_period_keeps_its_phase_and_a_long_absence_is_not_walked_through():
    century = 36_500 * DAY
    assert Schedule(every_ms=7000).after(1) == 7001
    assert Schedule(every_ms=7000).latest(1, 21_000) == 14_001
    assert Schedule("* * * * *").latest(0, century + 1) == century


def test_days_that_are_rare():
    assert Schedule("0 0 29 2 *").after(read_date("2096-03-01T00:00Z")) == read_date("2104-02-29T00:00Z")
    assert Schedule("0 0 L * *").after(read_date("2027-02-01T00:00Z")) == read_date("2027-02-28T00:00Z")
