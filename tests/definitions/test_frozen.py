"""Frozen definitions that were written by hand, and so have not been through the checker."""

import json

import pytest
from msgspec import convert
from msgspec.json import decode

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.frozen import check_frozen
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.values import encode
from ctrlflow.definitions.workforce.definitions import Workflow
from ctrlflow.definitions.workforce.packs import Pack, seal
from tests.support.xnl import flow, revision_of

AUTOMATION = {"name": "t.A", "version": "1", "then": "EmitFact", "effect": {"type": "b"}, "fact": "a"}
CHECK = {"type": "Check", "value": "fact://data", "test": "equals", "operand": 1}
WORK = {"slot": "doer", "transitions": [{"id": "on", "to": "over"}]}


def scheduled(**schedule):
    return {"fact": None, "schedule": schedule}


def nested(wrap, inner, times=250):
    for _ in range(times):
        inner = wrap(inner)
    return inner


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "t.\0"}, "NUL"),
        ({"fact": None}, "neither of fact and schedule"),
        ({"fact": "a..b"}, "no pattern"),
        ({"effect": {}}, "no type"),
        ({"effect": {"type": "b", "then": "Dance"}}, "second then"),
        ({"then": "CreateIssue", "effect": {"goalPrefix": "See "}}, "no goal"),
        ({"dedupe_key": nested(lambda inner: [inner], 1)}, "MAX_VALUE_DEPTH"),
        (scheduled(), "neither of cron and every_ms"),
        (scheduled(every_ms=-1), "every_ms"),
        (scheduled(cron="76 2 * * *"), "no cron"),
        (scheduled(cron="* * * * * *"), "no cron"),
        (scheduled(cron="0 2 * * *", timezone="Europe/Bärlin"), "no time zone"),
        ({"when": {"type": "Not", "member": CHECK | {"test": "is"}}}, "the test 'is'"),
        ({"when": CHECK | {"value": "data/n"}}, "no fact:// reference"),
        ({"when": nested(lambda inner: {"type": "Not", "member": inner}, CHECK)}, "MAX_XNL_DEPTH"),
    ],
)
def test_an_automation_that_could_never_fire_is_refused(change, said):
    with pytest.raises(CtrlflowError, match=said):
        check_frozen([convert(AUTOMATION | change, Automation)], Limits(), "invalid-request")


@pytest.mark.parametrize(
    ("first", "work", "said"),
    [
        ("begin", WORK, "'begin', which is none of its states"),
        ("work", WORK | {"transitions": [{"id": "on", "to": "end"}]}, "'end', which is none of its states"),
        ("work", WORK | {"slot": "nobody"}, "none of its slots"),
        ("work", WORK | {"transitions": [{"id": "on", "to": "over", "when": CHECK}]}, "no result://"),
    ],
)
def test_a_workflow_that_would_strand_its_issues_is_refused(first, work, said):
    states, slots = {"work": work, "over": {"end": "done"}}, {"doer": {"accepts": ["user"]}}
    workflow = {"name": "t.W", "version": "1", "first": first, "states": states, "slots": slots}
    with pytest.raises(CtrlflowError, match=said):
        check_frozen([convert(workflow, Workflow)], Limits(), "invalid-request")


def test_a_flow_that_could_not_be_stored_is_refused(tmp_path):
    revision = revision_of(tmp_path, flow("<Timer #t { durationMs = 7000 }>"))
    changed = decode(encode(revision).replace(b":7000", b":%d" % 2**64), type=Revision)
    with pytest.raises(CtrlflowError, match=r"The flow 't.Flow' has a number of more than 64 bits"):
        check_frozen([changed], Limits(), "invalid-request")


async def test_no_request_lets_one_in(world):
    await world.boot()
    wrong = convert(AUTOMATION | scheduled(cron="76 2 * * *"), Automation)
    for verb, request, code in [
        ("deploy", {"revisions": [], "automations": [wrong]}, "invalid-request"),
        ("automation.backtest", {"automation": wrong}, "invalid-request"),
        ("pack.import", {"file": seal(Pack("t.P", "1", [], [wrong], []), Limits())}, "invalid-pack"),
    ]:
        error = json.loads(await world.engine._calls._transport.call(verb, encode(request)))["error"]
        assert error["code"] == code and "'76 2 * * *', which is no cron" in error["message"]
    assert [each async for each in world.engine.automations()] == []
