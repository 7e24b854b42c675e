"""The judge passes a true record, and catches each way of doctoring it."""

import pytest
from msgspec.structs import replace

from ctrlflow.definitions.facts import Fact, moment, timestamp
from ctrlflow.ops.chaos.evidence import Evidence
from ctrlflow.ops.chaos.judge import judge
from ctrlflow.ops.chaos.ledger import Acknowledged, Executed, Ousted
from ctrlflow.ops.chaos.workload import is_declined_once
from ctrlflow.ports.store import DeadLetter

RUN = next(run for number in range(99) if is_declined_once(run := f"order-{number}"))
BEGAN_AT = {"open": 10, "toss": 20, "heads": 30, "declined": 40, "charge": 50, "pack": 60, "close": 70}
SIGNALS = [f"{RUN}/0", f"{RUN}/1", f"{RUN}/2"]


class Record:
    """One order that went as it should, all on worker `a`."""

    def __init__(self):
        self.ledger = [Acknowledged(RUN, signal, 1, 0) for signal in (None, 0, 1, 1, 2)]
        self.history = []
        self.note("started", flow="chaos.Order")
        trail = {}
        for step, at in BEGAN_AT.items():
            self.execute(step, at, nonce=f"{step}-1", saw=trail)
            if step not in ("toss", "declined"):
                trail = {**trail, step: f"{step}-1"}
                self.note("step.completed", output={"trail": trail})
        self.output = {"id": RUN, "trail": dict(trail), "approvals": list(SIGNALS)}
        self.note("completed", output=self.output)
        self.evidence = Evidence({RUN: self.history}, published={fact.id for fact in self.history})

    def note(self, what, **data):
        seq = len(self.history) + 1
        type = f"ctrlflow.run.{what}"
        self.history.append(
            Fact("1.0", f"uid-{seq}", "/ctrlflow/run", type, RUN, timestamp(seq), seq, 0, data)
        )

    def execute(self, step, at, worker="a", nonce="another", saw=None, key="key"):
        self.ledger.append(Executed(RUN, step, nonce, worker, at, key, saw or {}))

    def wait_after(self, signals):
        del self.history[1:]
        self.ledger = [entry for entry in self.ledger if isinstance(entry, Acknowledged)]
        for what in [*["wait.opened", "wait.closed"] * signals, "wait.opened"]:
            self.note(what, signalKind="approval")
        self.evidence.published = {fact.id for fact in self.history}

    def verdict(self, wiped=False):
        return {violation.kind for violation in judge(self.ledger, self.evidence, wiped)}


@pytest.fixture
def record():
    return Record()


def test_a_true_record_passes(record):
    assert record.verdict() == set()


@pytest.mark.parametrize("step", BEGAN_AT)
@pytest.mark.parametrize("offset", [-1, 100])
def test_any_code_that_runs_twice_with_no_fault_is_caught(record, step, offset):
    record.execute(step, BEGAN_AT[step] + offset)
    assert record.verdict() == {"step-repeated"}


@pytest.mark.parametrize("step", BEGAN_AT)
def test_a_step_cut_off_by_a_kill_may_run_again(record, step):
    record.execute(step, BEGAN_AT[step] - 2, worker="b")
    record.ledger.append(Ousted("b", after=BEGAN_AT[step] - 1))
    assert record.verdict() == set()


@pytest.mark.parametrize(
    ("ousted", "verdict"),
    [
        pytest.param(Ousted("b", after=55, until=90), set(), id="it woke, and did not yet know"),
        pytest.param(Ousted("b", after=55, until=79), {"step-repeated"}, id="it had joined again"),
        pytest.param(Ousted("b", after=61, until=90), {"step-repeated"}, id="it was deposed only later"),
        pytest.param(Ousted("b", after=81), {"step-repeated"}, id="it was killed only later"),
        pytest.param(Ousted("c", after=55, until=90), {"step-repeated"}, id="another was deposed"),
    ],
)
def test_only_a_deposed_worker_may_begin_a_step_after_the_committed_one(record, ousted, verdict):
    record.execute("pack", 80, worker="b")
    record.ledger.append(ousted)
    assert record.verdict() == verdict


def test_a_kill_does_not_excuse_a_step_whose_result_was_passed_on(record):
    record.execute("open", 1, worker="b", nonce="lost")
    record.execute("toss", 2, worker="b", saw={"open": "lost"})
    record.ledger.append(Ousted("b", after=3))
    assert record.verdict() == {"step-repeated"}


def test_a_kill_does_not_excuse_a_decision_made_twice(record):
    record.execute("tails", 21, worker="b")
    record.ledger.append(Ousted("b", after=0))
    assert record.verdict() == {"step-repeated"}


def test_a_step_must_run_again_under_the_same_key(record):
    record.execute("open", 1, worker="b", key="other")
    record.ledger.append(Ousted("b", after=2))
    assert record.verdict() == {"key-changed"}


@pytest.mark.parametrize("wiped", [False, True])
def test_a_signal_applied_twice(record, wiped):
    record.output["approvals"] = [SIGNALS[0], SIGNALS[1], SIGNALS[1]]
    assert record.verdict(wiped) == {"signal-applied-twice"}


def test_signals_may_change_places_only_if_they_were_sent_again_after_a_wipe(record):
    record.output["approvals"].reverse()
    assert record.verdict() == {"wrong-output"}
    assert record.verdict(wiped=True) == set()


def test_an_acknowledged_start_may_be_lost_only_with_the_brokers_disk(record):
    record.ledger.append(Acknowledged("other", None, 7, 0))
    assert record.verdict() == {"message-lost"}
    assert record.verdict(wiped=True) == set()


def test_a_run_that_began_may_never_be_lost(record):
    record.evidence.histories.clear()
    assert record.verdict(wiped=True) == {"run-lost"}


def test_a_lost_signal(record):
    record.wait_after(signals=2)
    assert record.verdict() == {"message-lost", "run-stuck"}


def test_a_stuck_run(record):
    record.history.pop()
    assert record.verdict() == record.verdict(wiped=True) == {"run-stuck"}


def test_a_stuck_child_run(record):
    record.evidence.histories["child"] = [replace(record.history[0], data={"flow": "chaos.Shipment"})]
    assert record.verdict() == {"run-stuck"}


def test_a_failed_run(record):
    record.history[-1] = replace(record.history[-1], type="ctrlflow.run.failed", data={})
    assert record.verdict() == {"wrong-output"}


@pytest.mark.parametrize("change", [{"id": "other"}, {"trail": {}}, {"approvals": []}])
def test_a_wrong_output(record, change):
    record.output.update(change)
    assert record.verdict() == {"wrong-output"}


@pytest.mark.parametrize("step", BEGAN_AT)
def test_an_output_from_code_that_never_ran(record, step):
    record.ledger = [entry for entry in record.ledger if getattr(entry, "step", "") != step]
    assert record.verdict() == {"wrong-output"}


def test_a_gap_in_the_history(record):
    del record.history[2]
    assert record.verdict() == {"event-gap"}


def test_the_events_stream_may_lack_only_what_is_older_than_its_first_message(record):
    record.evidence.published.remove("uid-3")
    assert record.verdict() == {"event-gap"}
    record.evidence.published_since = moment(2)
    assert record.verdict() == {"event-gap"}
    record.evidence.published_since = moment(4)
    assert record.verdict() == set()


def test_an_event_that_was_never_committed(record):
    record.evidence.forged.add("uid-99")
    assert record.verdict() == {"event-uncommitted"}


def test_a_dead_letter(record):
    record.evidence.dead_letters.append(DeadLetter("id", 0, "ctrlflow.signal.x", b"", "run-ended", ""))
    assert record.verdict() == {"message-rejected"}
