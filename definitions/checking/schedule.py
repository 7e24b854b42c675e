"""An `On` that is a schedule."""

from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSimError

from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.schedules import Schedule

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = 5  # with a sixth for seconds, a daily job would not fire once on the days when clocks change
_LONGEST_CRON = 1000


def check_schedule(on: Reader) -> Schedule:
    return Schedule(
        _cron(on),
        _timezone(on),
        on.period("everyMs"),
        on.choice("catchUp", ("latest", "all", "skip")),
        on.choice("overlap", ("allow", "skip")),
    )


def _cron(on: Reader) -> str | None:
    text = on.string("cron", code="invalid-schedule")
    if text is None:
        return None
    fields = _NICKNAMES.get(text.strip().lower(), text).split()
    cron, cause = " ".join(fields), None
    try:
        if len(fields) != _FIELDS:
            cause = f"has {len(fields)} fields"
        elif len(cron) > _LONGEST_CRON:
            cause = f"is longer than {_LONGEST_CRON:,} characters"
        elif Schedule(cron).after(0) is None:
            cause = "names no day that ever comes"
    except CronSimError as error:
        cause = f"has a {str(error).lower()}"
    if cause:
        remedy = (
            'Give minute, hour, day, month and weekday, as in "30 2 * * MON-FRI". For seconds, use everyMs.'
        )
        on.report.error(on.place("cron"), "invalid-schedule", f'"{shorten(text)}" {cause}', remedy)
    return cron


def _timezone(on: Reader) -> str:
    name = on.string("timezone", code="invalid-schedule")
    if name is None:
        return "UTC"
    # Not by opening it: "localtime" would be another zone on each worker, and some disks ignore case.
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if zone := zones.get(name.strip().lower().replace(" ", "_")):
        return ZoneInfo(zone).key
    city = name.lower().rpartition("/")[2].replace(" ", "_")
    near = [zone for key, zone in sorted(zones.items()) if key.rpartition("/")[2][:2] == city[:2]]
    same_city = next((f"Did you mean {zone}?" for zone in near if zone.lower().endswith(f"/{city}")), None)
    remedy = same_city or suggest(name, near, 'Give an IANA name, such as "Europe/Berlin".')
    on.report.error(on.place("timezone"), "invalid-schedule", f'"{shorten(name)}" is no time zone', remedy)
    return "UTC"
