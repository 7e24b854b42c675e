"""The run's side of claims and limits, with the test in the part of those actors."""

import pytest

from ctrlflow.actors.host.snapshots import SnapshotWriter, _decoder
from ctrlflow.actors.run.actor import RunActor
from ctrlflow.actors.run.commands import Answer
from ctrlflow.actors.run.inspection import look_inside
from ctrlflow.actors.run.program import stored_program
from ctrlflow.actors.run.state import Header, Part
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import (
    Acquire,
    Bounce,
    Caller,
    Cancel,
    Claim,
    Claimed,
    Forward,
    Grant,
    Message,
    Refusal,
    Release,
    Renew,
    Signal,
    Start,
    Tick,
    claim_id,
)
from ctrlflow.definitions.values import Value, decode, encode
from tests.support.xnl import F, flow, load_bundle

JOB = '<ExternalJob #x { signalKind = "k" signalKey = "id" correlate = true timeoutMs = 100 }>'
SIGNAL = Signal("k", "id", Value(b"7").raw)
LIMITED = f'<Run #x {{ src = {F} limit = "pay" }}>'


class Played:
    def __init__(self, folder, body, limits, **options):
        self.program = stored_program("r", load_bundle(folder, flow(body, **options))[0].revisions[0].plan)
        self.limits, self.parts = limits, {}
        self.actor = RunActor("id", "uid", Header(), {("default", "t.Flow"): self.program}, limits)
        self.first = self.tell(Start("t.Flow"))

    def tell(self, body, now=0, at=None):
        """Returns the bodies that it sends."""
        self.actor.receive(Message("m", "run", "id", now if at is None else at, body, "id"), now)
        return self.commit(now)

    def report(self, index, outcome, now=0):
        self.actor.report(self.commands[index][0], outcome, now)
        return self.commit(now)

    def commit(self, now):
        self.commands, turn, store = self.actor.take_commands(now), self.actor.turn, SnapshotWriter().encode
        self.parts |= {key: part and store(part) for key, part in turn.parts.items()}
        self.header, self.sent = store(self.actor.header), list(turn.messages)
        assert not turn.rejections
        turn.clear()
        return [body for *_, body in self.sent]

    def stored(self):
        parts = [_decoder(Part).decode(data) for data in self.parts.values() if data]
        return _decoder(Header).decode(self.header), parts

    def reload(self, now=0):
        header, parts = self.stored()
        self.actor = RunActor("id", "uid", header, {("default", "t.Flow"): self.program}, self.limits)
        self.actor.restore(self.program, parts)
        self.actor.settle(now)
        return self.commit(now)

    @property
    def result(self):
        return decode(self.actor.header.result.json)


@pytest.fixture
def play(tmp_path):
    return lambda body, limits=Limits(), **options: Played(tmp_path, body, limits, **options)  # noqa: B008


def lanes(a, b, tag="Parallel", arm="Lane", attributes=""):
    return f"<{tag} #p {{ {attributes} }} ( <{arm}s [ <{arm} #a [ {a} ]> <{arm} #b [ {b} ]> ]> )>"


def test_a_signal_that_was_taken_in_time_wins_and_owes_no_release(play):
    run = play(JOB)
    [(kind, to, claim)] = run.sent
    assert (kind, to) == ("claim", claim_id("k", "id"))
    assert claim == Claim(claim.caller, "k", "id", claim.token, deadline=100)
    assert run.reload(5000) == run.tell(Forward(claim.caller, SIGNAL, 100), 5000) == []
    assert run.result == 7


@pytest.mark.parametrize("closing", [Tick(100), Cancel(), Cancel(force=True), SIGNAL])
def test_a_wait_that_closes_any_other_way_releases_its_claim_and_bounces_what_crossed_that(play, closing):
    run = play(JOB)
    caller = run.first[0].caller
    assert run.tell(closing, 100) == [Release(caller)]
    assert run.tell(Forward(caller, SIGNAL, 50), 100) == [Bounce(SIGNAL, 50)]
    assert run.sent[0][:2] == ("claim", claim_id("k", "id"))


def test_a_signal_that_is_late_or_for_another_run_of_that_id_bounces(play):
    run = play(JOB)
    caller = run.first[0].caller
    assert run.tell(Forward(Caller("id", "other", caller.wait), SIGNAL, 5), 5) == [Bounce(SIGNAL, 5)]
    assert run.tell(Forward(caller, SIGNAL, 101), 101) == []
    assert (run.tell(Tick(101), 101), run.result["code"]) == ([Bounce(SIGNAL, 101)], "timeout")


@pytest.mark.parametrize(("around", "soonest"), [(50, 50), (500, 100)])
def test_a_claim_tells_the_soonest_deadline_around_its_wait(play, around, soonest):
    assert play(f"<Timeout #t {{ timeoutMs = {around} }} [ {JOB} ]>").first[0].deadline == soonest


def test_a_signal_that_an_earlier_timer_beats_in_a_race_bounces(play):
    run = play(lanes(JOB, "<Timer #t { durationMs = 10 }>", "Race", "Candidate", 'mode = "first-success"'))
    assert run.tell(Forward(run.first[0].caller, SIGNAL, 20), 30) == run.reload(30) == []
    assert (run.tell(Tick(30), 30), run.result["winner"]) == ([Bounce(SIGNAL, 20)], "b")


@pytest.mark.parametrize("in_time", [False, True])
def test_a_claim_that_opens_past_a_deadline_holds_that_back_until_it_is_answered(play, in_time):
    run = play(f"<Timeout #t {{ timeoutMs = 50 }} [ {JOB} {JOB.replace('#x', '#y')} ]>")
    [second] = run.tell(Forward(run.first[0].caller, SIGNAL, 10), 70)
    assert second.confirm and run.tell(Tick(70), 70) == run.reload(70) == []
    assert (run.actor.summary().status, run.actor.summary().wake_at) == ("waiting", None)
    run.tell(Forward(second.caller, SIGNAL, 20) if in_time else Claimed(second.caller), 70)
    assert run.actor.header.ending == ("completed" if in_time else "failed")


@pytest.mark.parametrize(("body", "code"), [(JOB, "claim-conflict"), (LIMITED, "limit-not-found")])
def test_a_refusal_is_a_fault_that_names_the_statement_and_the_cause(play, body, code):
    run = play(body)
    assert run.tell(Refusal(run.first[0].caller, code, "The cause.")) == []
    assert run.result == {
        "code": code,
        "message": "x was refused. The cause.",
        "retryable": False,
        "path": "x",
    }


@pytest.mark.parametrize(
    "ending", [Answer(Value(b"1")), FaultRecord("no", "", False, "x"), Cancel(force=True)]
)
def test_a_step_runs_only_with_a_slot_and_gives_it_back_however_it_ends(play, ending):
    run = play(LIMITED)
    caller = run.first[0].caller
    assert (run.sent, run.commands) == ([("limit", "pay", Acquire(caller))], [])
    assert (run.reload(), run.actor.summary().status) == ([], "waiting")
    assert (run.tell(Grant(caller, "pay")), len(run.commands)) == ([], 1)
    assert (run.tell(ending) if isinstance(ending, Cancel) else run.report(0, ending)) == [Release(caller)]


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("last", ["<Restart #r>", "<Return #r>", '<Timer #r { until = "input://none" }>'])
@pytest.mark.parametrize("around", ["{}", "<Ensure #e ( <OnCancel> ) [ {} ]>"])
def test_no_slot_leaks_when_another_lane_ends_the_run(play, around, last, granted):
    run = play(lanes(around.format(LIMITED), f"<Timer #t {{ durationMs = 1 }}> {last}"))
    caller = run.first[0].caller
    if granted:
        run.tell(Grant(caller, "pay"))
    commands, sent = run.commands, run.tell(Tick(1), 1)
    if granted:
        assert not any(isinstance(body, Release) for body in sent)
        if any(isinstance(body, Renew) for body in sent):
            run.tell(Renew("t.Flow"), 1)
        run.commands = commands
        sent = run.report(0, None, 1)
    assert [body for body in sent if isinstance(body, Release)] == [Release(caller)]
    if not granted:
        assert run.tell(Grant(caller, "pay")) == [Release(caller)]


def test_a_step_that_must_run_again_asks_again_every_time(play):
    run = play(lanes(LIMITED, ""))
    [asked] = run.first
    for _ in range(5):
        assert (run.tell(Grant(asked.caller, "pay")), len(run.commands)) == ([], 1)
        released, again = run.reload()
        assert (released, again.again, run.commands) == (Release(asked.caller), True, [])
        asked = again


def test_a_stale_grant_is_given_back_but_not_for_ever(play):
    run = play(LIMITED)
    [asked] = run.first
    for _ in range(3):
        released, again = run.tell(Grant(asked.caller, "pay"), now=1001, at=0)
        assert (released, run.commands) == (Release(asked.caller), [])
        asked = again
    assert (run.tell(Grant(asked.caller, "pay"), now=1001, at=0), len(run.commands)) == ([], 1)


def test_a_run_has_only_so_many_steps_under_way_but_a_granted_one_is_not_held_back(play):
    each = f"<ForEach #e {{ when = {F} concurrency = 9 }} [ <Run #y {{ src = {F} }}> ]>"
    run = play(lanes(LIMITED, each), Limits(max_run_steps=2))
    run.report(0, Answer(Value(b"[1,2,3,4]")))
    assert [command.input.json for _, command in run.commands] == [b"1", b"2"]
    run.report(0, Answer(Value(b"0")))
    assert [command.input.json for _, command in run.commands] == [b"3"]
    run.tell(Grant(run.first[0].caller, "pay"))
    assert [command.callee.path for _, command in run.commands] == ["p/a/x"]


def test_a_death_counts_only_against_the_steps_that_had_been_started(play):
    def die():
        header, parts = run.stored()
        run.actor = RunActor("id", "uid", header, {("default", "t.Flow"): run.program}, run.limits)
        run.actor.restore(run.program, parts)
        run.actor.interrupted()
        run.commit(0)

    def started():
        return [(command.input.json, command.interruptions) for _, command in run.commands]

    each = f"<ForEach #e {{ when = {F} concurrency = 9 }} [ <Run #y {{ src = {F} }}> ]>"
    run = play(f"{each} <Run #z {{ src = {F} }}>", Limits(max_run_steps=2))
    run.report(0, Answer(Value(b"[1,2,3]")))
    die()
    die()
    assert started() == [(b"1", 2), (b"2", 2)]
    run.report(0, Answer(Value(b"0")))
    assert started() == [(b"3", 0)]
    die()
    assert started() == [(b"2", 3), (b"3", 1)]
    run.actor.report(run.commands[1][0], Answer(Value(b"0")), 0)
    run.report(0, Answer(Value(b"0")))
    die()
    assert started() == [(b"[0,0,0]", 1)]


def test_the_state_and_each_live_value_can_be_read_from_what_is_stored(play):
    state = '<StateDef #s { n = "number" }> <StateSeed #s { n = 4 }>'
    run = play(f"<ForEach #e {{ when = {F} }} [ {LIMITED} ]>", children=state)
    run.report(0, Answer(Value(b"[1,2]")))
    assert decode(encode(look_inside(*run.stored()))) == {
        "generation": 0,
        "state": {"n": 4},
        "values": [{"path": "e", "value": [1, 2]}, {"path": "e[0]/x", "value": 1}],
    }
