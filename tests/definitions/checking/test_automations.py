"""Automations: their problems, what they are read as, and how they and their flows are found."""

import random
import subprocess
import sys

import msgspec
import pytest

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.conditions import All, AnyOf, Check, Not
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.loading import load
from ctrlflow.definitions.schedules import Schedule
from tests.support.xnl import MARK, codes, flow, instant, places, write

META = 'apiVersion="depa.flows/v1" version="1"'
FACT = 'fact = "order.placed"'
CANCEL = '<Cancel { run = "r" }>'
CHECK = '<Check { value = "fact://data/n" equals = 1 }>'
DEPLOYED = {"t.Flow": "WorkCtrlFlow"}


def rooted(children, name="t.Auto"):
    return f"<Automation #{name} {META} (\n{children}\n)>"


def automation(on=FACT, then=CANCEL, more="", name="t.Auto"):
    return rooted(f"<On {{ {on} }}>\n{more}\n<Then [ {then} ]>", name)


def when(members):
    return automation(more=f"<When [ {members} ]>")


def check(attributes):
    return when(f'<Check {{ value = "fact://data/n" {attributes} }}>')


def start(attributes="", reference='"work-ctrl-flow://t.Flow"', on=FACT):
    return automation(on, f"<StartFlow {{ flow = {reference} {attributes} }}>")


def load_file(folder, text, **options):
    marked = write(folder, {"a.xnl": text})
    return load([folder / "a.xnl"], deployed=DEPLOYED, **options), marked


def read(folder, text):
    loaded, _ = load_file(folder, text)
    assert (loaded.diagnostics, loaded.revisions, loaded.flows) == ([], [], [])
    [found] = loaded.automations
    assert msgspec.json.decode(msgspec.json.encode(found), type=Automation) == found
    return found


ON, THEN = f"<On {{ {FACT} }}>", f"<Then [ {CANCEL} ]>"
BAD_TYPES = ("", "order..placed", "order.", "order placed", "order\\tplaced", "order*", "a.>.b", "x" * 201)
BAD_CRONS = (
    *("", "* * * *", "0 0 0 * * *", "60 * * * *", "0 24 * * *", "0 0 0 * *", "0 0 * 13 *", "0 0 * * 8"),
    *("*/0 * * * *", "5-1 * * * *", "0 0 30 2 *", "0 0 31 4,6 *", "0 0 * * MONDAY", "@reboot", "every day"),
    *("0 0 ? * *", "² * * * *", "1, * * * *", "0 0 * * 1#6", "0 0 * * L", "0," * 600 + "0 * * * *"),
    "9" * 5000 + " * * * *",
)
BAD_ZONES = ("", "Berlin", "Europe/Berln", "+01:00", "CEST", "localtime", "Europe", "../UTC", "\\u0000")

ERRORS = {
    "invalid-automation": [
        "‸" + rooted(ON),
        "‸" + rooted(THEN),
        rooted(f"‸<On> {THEN}"),
        rooted(f"‸<On {{ {FACT} everyMs = 100 }}> {THEN}"),
        rooted(f'‸<On {{ cron = "@daily" everyMs = 100 }}> {THEN}'),
        automation(f'{FACT} timezone = ‸"UTC" catchUp = ‸"all" overlap = ‸"skip"'),
        automation('everyMs = 100 dedupeKey = ‸"fact://id"'),
        automation('everyMs = 100 overlap = ‸"skip"'),
        rooted(f"{ON} ‸<Then>"),
        rooted(f"{ON} ‸<Then [ {CANCEL} {CANCEL} ]>"),
        automation(then="‸<Run #r>"),
        # A condition that was ignored would let everything fire.
        automation(more=f"‸<Where [ {CHECK} ]>"),
        automation(more=f"‸{CHECK}"),
        automation(more=f"<When [ {CHECK} ]> ‸<Not [ {CHECK} ]>"),
        rooted(f"<On {{ {FACT} }} ( ‸<When [ {CHECK} ]> )> {THEN}"),
        rooted(f"{ON} <Then ( ‸<When [ {CHECK} ]> ) [ {CANCEL} ]>"),
        automation(then=f'<Cancel {{ run = "r" }} ( ‸<When [ {CHECK} ]> )>'),
        automation(more=f"<When ( ‸<Not [ {CHECK} ]> ) [ {CHECK} ]>"),
    ],
    "invalid-fact-type": [
        *(automation(f'fact = ‸"{type}"') for type in BAD_TYPES),
        *(
            automation(f'fact = ‸"ctrlflow.{type}"')
            for type in ("task.done", "fact.a.b", "automation.skipped")
        ),
        automation('fact = ‸["a.b" "a.c"]'),
        *(automation(then=f'<EmitFact {{ type = ‸"{t}" }}>') for t in ("a.*", "a. b", "ctrlflow.run.failed")),
    ],
    "invalid-schedule": [
        *(automation(f'cron = ‸"{cron}"') for cron in BAD_CRONS),
        *(automation(f'cron = "@daily" timezone = ‸"{zone}"') for zone in BAD_ZONES),
    ],
    "invalid-condition": [
        automation(more="‸<When>"),
        *(when(f"‸<{tag}>") for tag in ("All", "Any", "Not", "Or")),
        when('‸"fact://data/n > 1"'),
        when('‸<Check { value = "fact://data/n" }>'),
        when('‸<Check { value = "fact://data/n" above = 1 below = 5 }>'),
        *map(
            check, ('atLeast = ‸"100"', "above = ‸true", 'in = ‸"abc"', "startsWith = ‸1", 'exists = ‸"yes"')
        ),
    ],
    "invalid-fact-ref": [
        *(when(f"<Check {{ value = ‸{value} equals = 1 }}>") for value in ('"data/n"', "1", '"input://n"')),
        when('<Check { value = ‸"fact://data/" exists = true }>'),
        check('equals = ‸"fact://#data"'),
        start('input = ‸{ a = ["fact:///data"] }'),
        automation(f'{FACT} dedupeKey = ‸"fact://data//id"'),
    ],
    "invalid-flow-ref": [
        start(reference=f'‸"{reference}"')
        for reference in ("t.Flow", "flow://t.Flow", "fact://data/flow", "bp-ctrl-flow://t.Flow")
    ]
    + [start(reference='‸"work-ctrl-flow://t.Auto"')],
    "missing-attribute": [
        *(automation(then=f"‸<{tag}>") for tag in ("StartFlow", "Cancel", "EmitFact")),
        automation(then='‸<Signal { signalKind = "k" }>'),
        when("‸<Check { equals = 1 }>"),
    ],
    "invalid-attribute": [
        *map(start, ('id = ‸""', "id = ‸1.5", "idPrefix = ‸null", 'scope = ‸["a"]')),
        automation('everyMs = 100 catchUp = ‸"none" overlap = ‸true'),
        *(automation(f"{FACT} dedupeKey = ‸{key}") for key in ("null", '""')),
    ],
    "invalid-duration": [automation(f"everyMs = ‸{period}") for period in (99, 100.5, '"1h"', "1e30")],
    "bare-word": [automation("fact = ‸placed"), check("equals = ‸yes")],
    "expr-forbidden": [automation(more=f'<When {{ ‸expr = "n > 1" }} [ {CHECK} ]>')],
    "unresolved-config-ref": [check('atLeast = ‸"config://#no"'), automation('cron = ‸"config://#no"')],
    "unexpected-body": [automation()[:-1] + f" [ ‸{CANCEL} ]>", when(f"{CHECK[:-1]} [ ‸{CHECK} ]>")],
    "container-id-not-fqn": ["‸" + automation(name="plain")],
    "container-missing-meta": ["‸" + automation().replace('version="1"', "")],
}
WARNINGS = {
    "literal-fact-ref": [
        start(f'id = ‸"{text}"') for text in ("order-fact://data/id", "Fact://id", "facts://id", "fact:/id")
    ],
    "unknown-fact-attribute": [
        start('id = ‸"fact://orderId"'),
        start('id = "fact://data/day"', on="everyMs = 1000").replace("<On", "‸<On"),
        when('<Check { value = ‸"fact://n" above = 1 }>'),
    ],
    "constant-run-id": [start('id = ‸"nightly"'), start("id = ‸7")],
    "constant-dedupe-key": [automation(f"{FACT} dedupeKey = ‸{key}") for key in ('"orderId"', "[1]")],
    "automation-loop": [
        automation('fact = ‸"order.*"', '<EmitFact { type = "order.seen" }>'),
        start(on='fact = ‸"ctrlflow.run.failed"'),
        start(on='fact = ‸">"'),
    ],
    "flow-not-found": [start(reference='‸"work-ctrl-flow://t.Later"')],
    "unknown-attribute": [start("‸payload = 1"), automation('cron = "@daily" ‸timeZone = "Asia/Tokyo"')],
    "literal-input-ref": [start('input = ‸"input://data"')],
}
CASES = [
    pytest.param(severity, code, text, id=f"{code}-{number}")
    for severity, table in (("error", ERRORS), ("warning", WARNINGS))
    for code, cases in table.items()
    for number, text in enumerate(cases)
]


@pytest.mark.parametrize(("severity", "code", "text"), CASES)
def test_a_problem_has_its_code_and_place(tmp_path, severity, code, text):
    loaded, marked = load_file(tmp_path, text)
    assert {(d.severity, d.code) for d in loaded.diagnostics} == {(severity, code)}
    assert places(loaded) == marked
    assert all(0 < len(d.message) < 400 and d.remedy.endswith((".", "?")) for d in loaded.diagnostics)
    assert bool(loaded.automations) == (severity == "warning")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (automation('cron = "@daily" timezone = "new york"'), "Did you mean America/New_York?"),
        (automation('cron = "@daily" timezone = "Europe/Berln"'), "Did you mean Europe/Berlin?"),
        (automation('fact = "ctrlflow.task.overdu"'), "Did you mean ctrlflow.task.overdue?"),
        (automation('fact = "ctrlflow.fact.a.b"'), "That is its subject. Give only its type, a.b."),
        (automation('fact = "ctrlflow.events.fact.a.b"'), "That is its subject. Give only its type, a.b."),
        (start('id = "fact://orderId"'), 'Did you mean "fact://data/orderId"?'),
        (start(reference='"bp-ctrl-flow://t.Flow"'), 'Write "work-ctrl-flow://t.Flow".'),
    ],
)
def test_the_remedy_says_what_to_write(tmp_path, text, remedy):
    assert [d.remedy for d in load_file(tmp_path, text)[0].diagnostics] == [remedy]


@pytest.mark.parametrize(
    ("then", "effect"),
    [
        (
            '<StartFlow { flow = "work-ctrl-flow://t.Flow" id = "fact://id" idPrefix = "o-" scope = 7 }>',
            {"flow": "t.Flow", "id": "fact://id", "idPrefix": "o-", "scope": "7"},
        ),
        (
            '<Signal { signalKind = "k" signalKey = "fact://id" payload = null fault = "fact://" }>',
            {"signalKind": "k", "signalKey": "fact://id", "payload": None, "fault": "fact://"},
        ),
        (
            '<Signal { run = "r" signalKind = "k" signalKey = 2.0 fault = { code = "fact://type" } }>',
            {"run": "r", "signalKind": "k", "signalKey": "2", "fault": {"code": "fact://type"}},
        ),
        (
            '<Cancel { run = "fact://subject" reason = "artifact://7" }>',
            {"run": "fact://subject", "reason": "artifact://7"},
        ),
        (
            '<EmitFact { type = "fact://data/next" data = { a = 1 } }>',
            {"type": "fact://data/next", "data": {"a": 1}},
        ),
    ],
)
def test_an_effect_keeps_its_references(tmp_path, then, effect):
    tag = then[1:].split()[0]
    assert read(tmp_path, automation(then=then)) == Automation("t.Auto", "1", tag, effect, "order.placed")


def test_conditions_nest_and_several_members_are_an_all(tmp_path):
    one = Check("fact://data/n", "equals", 1)
    named = '<Check #own { value = "fact://data/a" in = "fact://data/b" }>'
    found = read(tmp_path, when(f"{named} <Any [ {CHECK} <Not [ {CHECK} {CHECK} ]> ]> <All [ {CHECK} ]>"))
    assert found.when == All(
        (Check("fact://data/a", "in", "fact://data/b", "own"), AnyOf((one, Not(All((one, one))))), one)
    )


def test_a_when_answers_the_warning_of_a_loop(tmp_path):
    assert read(tmp_path, automation('fact = "a.*"', '<EmitFact { type = "a.b" }>', f"<When [ {CHECK} ]>"))


@pytest.mark.parametrize(
    ("on", "schedule"),
    [
        ('cron = " 30\\t2  * * mon-FRI\\n"', Schedule("30 2 * * mon-FRI")),
        ('cron = "@Daily" timezone = "utc"', Schedule("0 0 * * *")),
        ('cron = "*/15 8-18/2 1,L jan,7 7"', Schedule("*/15 8-18/2 1,L jan,7 7")),
        ('cron = "0 0 29 2 *" timezone = " america/new york"', Schedule("0 0 29 2 *", "America/New_York")),
        ('cron = "@weekly" timezone = "Etc/GMT+5"', Schedule("0 0 * * 0", "Etc/GMT+5")),
        ('everyMs = 1e3 catchUp = "all" overlap = "skip"', Schedule(None, "UTC", 1000, "all", "skip")),
    ],
)
def test_a_schedule_as_people_write_it(tmp_path, on, schedule):
    assert read(tmp_path, start(on=on)).schedule == schedule


def test_any_attribute_may_come_from_the_config(tmp_path):
    config = """<Config [ <ConfigEntry #c {
      type = "order.placed" n = 1 at = "fact://data/n" flow = "work-ctrl-flow://t.Flow"
      input = { n = "config://#c/at" }
    }> ]> <When [ <Check { value = "config://#c/at" equals = "config://#c/n" }> ]>"""
    then = '<StartFlow { flow = "config://#c/flow" input = "config://#c/input" }>'
    direct = '<StartFlow { flow = "work-ctrl-flow://t.Flow" input = { n = "fact://data/n" } }>'
    assert read(tmp_path, automation('fact = "config://#c/type"', then, config)) == read(
        tmp_path, automation(FACT, direct, f"<When [ {CHECK} ]>")
    )


def test_the_revision_changes_with_the_meaning_and_not_with_how_it_is_saved(tmp_path):
    text = automation('fact = "订单.已下"', more=f"<When [ {CHECK} ]>", name="商店.Événement")
    saved = "\ufeff<!-- <WorkCtrlFlow #t.Old> -->\r\n" + text.replace("\n", "\r\n\t")
    plain, same, other = (read(tmp_path, each) for each in (text, saved, text.replace("= 1", "= 2")))
    assert (plain.name, plain.fact) == ("商店.Événement", "订单.已下")
    assert plain.content_hash() == same.content_hash() != other.content_hash()


def test_very_deep_and_very_wide_conditions(tmp_path):
    assert read(tmp_path, when("<Not [" * 95 + CHECK + "]>" * 95)).content_hash()
    for limits in (Limits(), Limits(max_xnl_depth=10_000)):
        loaded, _ = load_file(tmp_path, when("<Not [" * 900 + CHECK + "]>" * 900), limits=limits)
        assert (codes(loaded), loaded.automations) == (["nesting-too-deep"], [])
    assert len(read(tmp_path, when(f"<Any [ {CHECK * 1000} ]>")).when.members) == 1000
    loaded, _ = load_file(tmp_path, start(f'input = "{"x" * 1000}"'), limits=Limits(max_value_bytes=999))
    assert codes(loaded) == ["value-too-large"]


def test_a_damaged_automation_is_read_or_has_an_error(tmp_path):
    chance = random.Random(1)
    texts = [case.values[2].replace(MARK, "") for case in CASES]
    words = [word for text in texts for word in text.split()]
    for _ in range(200):
        parts = chance.choice(texts).split(" ")
        parts[chance.randrange(len(parts))] = chance.choice(words)
        loaded, _ = load_file(tmp_path, " ".join(parts))
        assert bool(loaded.automations) != bool(loaded.errors)


def test_checking_a_flow_loads_nothing_that_only_automations_and_issues_need(tmp_path):
    write(tmp_path, {"a.xnl": flow()})
    command = [sys.executable, "-X", "importtime", "-m", "ctrlflow", "check", "a.xnl"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "checking.flow" in imports
    slow = ("cronsim", "zoneinfo", "definitions.conditions", "workforce", "checking.links")
    assert [name for name in slow if name in imports] == []


def found(loaded):
    assert loaded.diagnostics == []
    return [each.plan.flow for each in loaded.revisions], [each.name for each in loaded.automations]


@pytest.mark.parametrize("entry", ["manifest.xnl", "main.xnl"])
def test_an_automation_in_a_bundles_folder_leaves_the_bundle_whole(tmp_path, entry):
    files = {
        entry: flow('<Return #r { value = "config://#c" }>'),
        "config.xnl": "<Config [ <ConfigEntry #c> ]>",
    }
    write(tmp_path / "b", {**files, "a.xnl": "\ufeff<!-- First -->\r\n" + start()})
    whole, alone = load([tmp_path / "b"]), load([tmp_path / "b/a.xnl"])
    assert found(whole) == found(alone) == (["t.Flow"], ["t.Auto"])
    assert (whole.main, whole.flows, alone.main, alone.flows) == ("t.Flow", ["t.Flow"], None, [])
    assert sorted(whole.revisions[0].files) == sorted(f"b/{name}" for name in files)
    assert alone.revisions[0].plan == whole.revisions[0].plan
    assert found(load([tmp_path / "b" / entry])) == (["t.Flow"], [])


def test_an_automation_as_a_manifest_has_the_folders_config(tmp_path):
    config = '<Config [ <ConfigEntry #c { type = "a.b" }> ]>'
    write(tmp_path, {"manifest.xnl": start(on='fact = "config://#c/type"'), "config.xnl": config})
    write(tmp_path, {"flow.xnl": flow()})
    loaded = load([tmp_path])
    assert (found(loaded), loaded.automations[0].fact) == ((["t.Flow"], ["t.Auto"]), "a.b")


def test_a_flows_domains_are_refused_beside_an_automation_that_is_the_manifest(tmp_path):
    marked = write(tmp_path, {"manifest.xnl": automation(), "task.space.xnl": "‸<TaskSpace>"})
    loaded = load([tmp_path])
    assert (codes(loaded), places(loaded)) == (["facet-not-allowed"], marked)


def test_its_flow_is_found_beside_it_before_among_those_deployed(tmp_path):
    write(tmp_path, {"quote/manifest.xnl": instant()})
    loaded, _ = load_file(tmp_path, start(reference='"instant-ctrl-flow://t.Flow"'))
    assert found(loaded) == (["t.Flow"], ["t.Auto"])
    loaded, marked = load_file(tmp_path, start(reference='‸"work-ctrl-flow://t.Flow"'))
    assert (codes(loaded), places(loaded), loaded.automations) == (["invalid-flow-ref"], marked, [])


@pytest.mark.parametrize("first", [automation(), flow(name="t.Auto")])
def test_a_name_is_for_one_flow_or_automation(tmp_path, first):
    marked = write(tmp_path, {"a.xnl": first, "b.xnl": "‸" + automation()})
    loaded = load([tmp_path])
    assert (codes(loaded), places(loaded)) == (["duplicate-flow"], marked)
    assert (loaded.revisions, loaded.automations) == ([], [])
