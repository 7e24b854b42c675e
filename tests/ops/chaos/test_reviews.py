"""The judge passes a true record of a review, and catches each way of doctoring it."""

import pytest
from msgspec.structs import replace

from ctrlflow.definitions.facts import Fact, timestamp
from ctrlflow.ops.chaos.evidence import Evidence, Occurrence
from ctrlflow.ops.chaos.judge import judge
from ctrlflow.ops.chaos.ledger import ACCEPTED, Announced, Executed, Told
from ctrlflow.ops.chaos.workload import CONCLUDED, FILING_RULE, OPENING_RULE, REQUESTED
from ctrlflow.ports.store import DeadLetter

REVIEW, RUN, FILING = "review-4", "edition-0-review-4-0", "filing"
ANA, BO = "user:ana", "user:bo"
LATE = "The task calm ran out of time at noon."


def note(histories, kind, id, what, **data):
    history = histories.setdefault(id, [])
    seq, type = len(history) + 1, f"ctrlflow.{kind}.{what}"
    history.append(
        Fact("1.0", f"{kind}-{id}-{seq}", f"/ctrlflow/{kind}", type, id, timestamp(1), seq, 0, data)
    )


class Record:
    """One occurrence, sent thrice under two ids. Ana won its first task, and its second timed out."""

    def __init__(self):
        self.evidence = Evidence()
        self.ledger = [Announced(REVIEW, id, 1) for id in ("asked-0", "asked-0", "asked-1")]
        self.evidence.occurrences = [
            Occurrence(REQUESTED, "asked-0", REVIEW),
            Occurrence(REQUESTED, "asked-1", REVIEW),
            Occurrence(CONCLUDED, "emitted", REVIEW),
        ]
        trail = {}
        for step in ("open", "note-calm", "lapse", "conclude"):
            self.execute(step, trail)
            trail = {**trail, step: step}
        self.execute("close", trail)
        self.output = {"id": REVIEW, "trail": trail, "heard": {"calm": ["approved", ANA]}}
        self.fire(OPENING_RULE, "asked-0", RUN)
        self.run(RUN, "chaos.Review", {"id": REVIEW}, self.output)
        self.close("calm", "completed", ANA)
        self.close("hurried", "abandoned")
        self.tell("calm", ana=ACCEPTED, bo="task-closed")
        self.tell("hurried", ana="task-closed", bo="task-closed")
        self.fire(FILING_RULE, "emitted", FILING)
        self.run(FILING, "chaos.Filing", self.output, {})

    def execute(self, step, saw, nonce=None):
        self.ledger.append(Executed(REVIEW, step, nonce or step, "a", len(self.ledger), step, saw))

    def fire(self, binding, cause, run, status="fired"):
        data = {"firing": run, "status": status, "cause": {"id": cause}, "effect": {"run": run}}
        note(self.evidence.bindings, "automation", binding, status, **data)

    def run(self, id, flow, input, output):
        note(self.evidence.histories, "run", id, "started", flow=flow, input=input)
        note(self.evidence.histories, "run", id, "completed", output=output)

    def close(self, task, what, who=None):
        note(self.evidence.spaces, "task", RUN, what, taskId=task, decision=who and {"operator": who})

    def tell(self, task, message="", tries=1, **answers):
        self.ledger = [each for each in self.ledger if getattr(each, "task", "") != task]
        self.ledger += [Told(REVIEW, task, f"user:{who}", it, message, tries) for who, it in answers.items()]

    def verdict(self, wiped=False, unpublished=()):
        ids = {fact.id for _, facts in self.evidence.numbered for fact in facts}
        self.evidence.published = ids - set(unpublished)
        return {violation.kind for violation in judge(self.ledger, self.evidence, wiped)}


@pytest.fixture
def record():
    return Record()


def test_a_true_record_passes(record):
    assert record.verdict() == set()


@pytest.mark.parametrize(("type", "id"), [(REQUESTED, "asked-0"), (CONCLUDED, "emitted-again")])
def test_a_fact_stored_twice(record, type, id):
    record.evidence.occurrences.append(Occurrence(type, id, REVIEW))
    assert record.verdict() == {"fact-repeated"}


def test_an_acknowledged_repeat_may_be_lost_only_with_the_brokers_disk(record):
    record.ledger.append(Announced(REVIEW, "asked-2", 7))
    assert record.verdict() == {"message-lost"}
    assert record.verdict(wiped=True) == set()


def test_a_whole_occurrence_may_never_be_lost(record):
    record.ledger.append(Announced("review-9", "other", 7))
    assert record.verdict(wiped=True) == {"message-lost"}


def test_a_committed_step_whose_fact_is_lost(record):
    record.evidence.occurrences.pop()
    del record.evidence.bindings[FILING_RULE], record.evidence.histories[FILING]
    assert record.verdict(wiped=True) == {"message-lost"}


@pytest.mark.parametrize(("binding", "cause"), [(OPENING_RULE, "asked-1"), (FILING_RULE, "emitted")])
def test_a_second_firing(record, binding, cause):
    record.fire(binding, cause, "another")
    assert record.verdict() == {"fired-twice"}


def test_a_second_run_of_one_firing(record):
    record.run("another", "chaos.Filing", record.output, {})
    assert record.verdict() == {"fired-twice"}


@pytest.mark.parametrize("binding", [OPENING_RULE, FILING_RULE])
def test_a_fact_with_no_firing(record, binding):
    del record.evidence.bindings[binding]
    assert record.verdict() == {"firing-lost"}


def test_a_firing_with_no_run(record):
    del record.evidence.histories[FILING]
    assert record.verdict() == {"firing-lost"}


def test_a_firing_that_failed(record):
    record.fire(FILING_RULE, "emitted", FILING, "failed")
    assert record.verdict() == {"firing-lost"}


def test_a_review_that_began_and_is_gone(record):
    del record.evidence.histories[RUN]
    assert "run-lost" in record.verdict(wiped=True)


@pytest.mark.parametrize(("what", "who"), [("refused", BO), ("abandoned", None)])
def test_a_task_closed_twice(record, what, who):
    record.close("calm", what, who)
    assert record.verdict() == {"decided-twice"}


def test_both_are_told_that_they_decided(record):
    record.tell("calm", ana=ACCEPTED, bo=ACCEPTED)
    assert record.verdict() == {"decided-twice"}


@pytest.mark.parametrize(
    ("task", "ana", "bo"),
    [
        pytest.param("calm", "task-closed", ACCEPTED, id="the loser is told that he won"),
        pytest.param("calm", "task-closed", "task-closed", id="the winner is told that she lost"),
        pytest.param("calm", ACCEPTED, "internal-error", id="the loser is not told why"),
        pytest.param("hurried", ACCEPTED, "task-closed", id="a decision is accepted and times out"),
    ],
)
def test_a_wrong_answer(record, task, ana, bo):
    record.tell(task, ana=ana, bo=bo)
    assert record.verdict() == {"decision-misreported"}


@pytest.mark.parametrize(
    ("message", "tries", "verdict"),
    [(LATE, 2, set()), (LATE, 1, {"decision-misreported"}), ("It is Done.", 2, {"decision-misreported"})],
)
def test_only_the_repeat_of_an_unanswered_decision_may_be_told_that_it_is_late(
    record, message, tries, verdict
):
    record.tell("calm", message, tries, ana="task-closed", bo="task-closed")
    assert record.verdict() == verdict


@pytest.mark.parametrize(
    "heard",
    [
        {"calm": ["refused", ANA]},
        {"calm": ["approved", BO]},
        {},
        {"calm": ["approved", ANA], "hurried": ["approved", ANA]},
    ],
)
def test_a_run_that_heard_something_else(record, heard):
    record.output["heard"] = heard
    assert record.verdict() == {"task-disagrees"}


def test_a_run_that_timed_out_though_its_task_was_decided(record):
    record.evidence.spaces[RUN].pop()
    record.close("hurried", "refused", BO)
    record.tell("hurried", ana="task-closed", bo=ACCEPTED)
    assert record.verdict() == {"task-disagrees"}


def test_a_run_that_took_both_ways(record):
    record.execute("note-hurried", {})
    assert record.verdict() == {"task-disagrees"}


def test_a_task_that_outlives_its_timeout(record):
    record.evidence.spaces[RUN].pop()
    assert record.verdict() == {"task-disagrees"}


def test_a_task_left_in_an_inbox(record):
    record.evidence.listed.append(("group:reviewers", record.evidence.spaces[RUN][0]))
    assert record.verdict() == {"task-left"}


def test_a_step_of_a_review_that_runs_twice(record):
    record.execute("conclude", {}, nonce="another")
    assert record.verdict() == {"step-repeated"}


def test_a_fact_from_an_execution_that_was_not_committed(record):
    filing = record.evidence.histories[FILING]
    filing[0] = replace(filing[0], data={"flow": "chaos.Filing", "input": {**record.output, "trail": {}}})
    assert record.verdict() == {"wrong-output"}


def test_an_output_from_code_that_never_ran(record):
    record.ledger = [entry for entry in record.ledger if getattr(entry, "step", "") != "open"]
    assert record.verdict() == {"wrong-output"}


@pytest.mark.parametrize("run", [RUN, FILING])
def test_a_failed_run(record, run):
    history = record.evidence.histories[run]
    history[-1] = replace(history[-1], type="ctrlflow.run.failed", data={})
    assert "wrong-output" in record.verdict()


@pytest.mark.parametrize("id", [f"task-{RUN}-1", f"automation-{OPENING_RULE}-1"])
def test_the_events_stream_must_have_those_of_tasks_and_bindings(record, id):
    assert record.verdict(unpublished=[id]) == {"event-gap"}


@pytest.mark.parametrize(
    ("code", "verdict"), [("task-closed", set()), ("not-your-task", {"message-rejected"})]
)
def test_only_a_lost_race_may_be_a_dead_letter(record, code, verdict):
    record.evidence.dead_letters.append(DeadLetter("id", 0, f"ctrlflow.mailbox.3.task.{RUN}", b"", code, ""))
    assert record.verdict() == verdict
