"""TaskSpace and TaskStep: their problems, and their plans."""

import msgspec
import pytest

from ctrlflow.definitions import plan
from ctrlflow.definitions.limits import Limits
from tests.support.xnl import F, codes, flow, load_bundle, places, revision_of

OWNED = 'ownerAccount = "user:ana"'
TASK = f"<Task #t {{ {OWNED} }}>"
GROUP = f"<TaskGroup #g [ {TASK} ]>"
STEP = '<TaskStep #s { task = "task-space://#t" }>'


def process(members=TASK, body="", more=""):
    return flow(body, root="BPCtrlFlow", children=f"<TaskSpace #space [ {members} ]> {more}")


def task(attributes):
    return process(
        f"<Task #t {{ {attributes if 'ownerAccount' in attributes else f'{OWNED} {attributes}'} }}>"
    )


def step(reference, members=TASK):
    return process(members, f"<TaskStep #s {{ task = ‸{reference} }}>")


ERRORS = {
    "invalid-task": [
        process(f"‸<Task {{ {OWNED} }}>"),
        process(f"{GROUP} ‸{TASK}"),
        process(f"<TaskGroup #t [ ‸{TASK} ]>"),
        process("‸<TaskGroup #g>"),
        task('status = ‸"Active"'),
        task('operations = ‸["complete" "approve"]'),
        task('operations = ‸"reassign"'),
        task('operations = ‸["delegate" "reactivate"]'),
    ],
    "invalid-account": [
        *(task(f'ownerAccount = ‸"{name}"') for name in ("team:a", "user:", " ", "a\\nb", "x" * 201)),
        task('exclude = ["bo" ‸"group:audit"]'),
    ],
    "invalid-task-ref": [
        *(
            step(f'"{text}"')
            for text in ("t", "#t", "task-space://t", "task-space://#", "task-space://#T", "")
        ),
        step("1"),
        step('"task-space://#t"', GROUP),
        flow('<TaskStep #s { task = ‸"task-space://#t" }>', root="BPCtrlFlow"),
    ],
    "duplicate-task-step": [process(TASK, STEP + '<TaskStep #again { task = ‸"task-space://#t" }>')],
    "statement-not-allowed": [
        process(
            TASK,
            f"<ForEach #e {{ when = {F} concurrency = 2 }} [ <ForEach #f {{ when = {F} }} [ ‸{STEP} ]> ]>",
        ),
        process(TASK, f"‸{TASK}"),
        flow('<CallFlow #c { flow = ‸"bp-ctrl-flow://t.People" }>'),
    ],
    "missing-attribute": [process(TASK, "‸<TaskStep #s>")],
    "unexpected-element": [
        process(f"‸{STEP}"),
        process(f'<TaskGroup #g [ {TASK} ‸"t" ]>'),
        # The TaskStep is not blamed for the file.
        {"manifest.xnl": flow(STEP, root="BPCtrlFlow"), "task.space.xnl": f"‸{TASK}"},
    ],
    "unexpected-body": [process(f"<Task #outer {{ {OWNED} }} [ ‸{TASK} ]>")],
    "domain-double-definition": [
        {"manifest.xnl": flow(root="BPCtrlFlow", children="‸<TaskSpace>"), "task.space.xnl": "<TaskSpace>"}
    ],
    "invalid-attribute": [
        *map(task, ('form = ‸["a"]', 'order = ‸"1"', "name = ‸1", "exclude = ‸[]", "operations = ‸[]")),
        task("ownerAccount = ‸null"),
        process(f'<TaskGroup #g {{ executionMode = ‸"all" }} [ {TASK} ]>'),
    ],
    "invalid-field-type": [task('form = { a = ‸"integer" b = ‸{ c = "string" } }')],
    "bare-word": [
        task("ownerAccount = ‸ana"),
        task("form = { a = ‸number }"),
        task("operations = [‸complete]"),
    ],
    "invalid-timeout": [task("dueMs = ‸0"), task('dueMs = ‸"2 days"')],
    "invalid-duration": [task("remindEveryMs = ‸99")],
    "invalid-input-ref": [task('ownerAccount = ‸"input://a//b"'), task('exclude = ‸["input://#a"]')],
    "unresolved-config-ref": [
        task(f'{name} = ‸"config://#no"') for name in ("ownerAccount", "dueMs", "form")
    ],
    "id-too-long": [process(f"‸<Task #{'t' * 201} {{ {OWNED} }}>")],
}
WARNINGS = {
    "task-unowned": [process("‸<Task #t>"), task('exclude = ‸"ana"')],
    "unknown-attribute": [task("‸dueMS = 1"), process(f"<TaskGroup #g {{ ‸{OWNED} }} [ {TASK} ]>")],
    "literal-input-ref": [
        task('name = ‸"input://title"'),
        task('ownerAccount = ‸"user:input://manager"'),
        task('exclude = ‸"user:input://claimant"'),
    ],
}
CASES = [
    pytest.param(severity, code, files, id=f"{code}-{number}")
    for severity, table in (("error", ERRORS), ("warning", WARNINGS))
    for code, cases in table.items()
    for number, files in enumerate(cases)
]


@pytest.mark.parametrize(("severity", "code", "files"), CASES)
def test_a_problem_has_its_code_and_place(tmp_path, severity, code, files):
    loaded, marked = load_bundle(tmp_path, files)
    assert {(d.severity, d.code) for d in loaded.diagnostics} == {(severity, code)}
    assert places(loaded) == marked
    assert all(d.message and d.remedy.endswith((".", "?")) for d in loaded.diagnostics)
    assert bool(loaded.revisions) == (severity == "warning")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (step('"task-space://#t"', GROUP), 'Name the whole group: "task-space://#g".'),
        (step('"task-space://#manger"', TASK.replace("#t", "#manager")), "Did you mean manager?"),
        (task('operations = "completed"'), "Did you mean complete?"),
    ],
)
def test_the_remedy_says_what_to_write(tmp_path, text, remedy):
    assert [d.remedy for d in load_bundle(tmp_path, text)[0].diagnostics] == [remedy]


def child_of(tmp_path, members, id="t", more=""):
    revision = revision_of(tmp_path, process(members, STEP.replace("#t", f"#{id}"), more))
    assert msgspec.json.decode(msgspec.json.encode(revision.plan), type=plan.Plan) == revision.plan
    return revision.plan.body[0].task


def test_a_task_with_every_attribute(tmp_path):
    written = """<Task #t {
      name = "Sign" description = <Text ?>Both pages</?> ownerAccount = "input://people/0"
      status = "NotStarted"
      exclude = ["input://claimant" "bo" "user: cy "] operations = ["complete" "delegate"] order = 3
      form = { amount = "number" "my note" = "string?" } dueMs = "input://" remindEveryMs = 100
    }>"""
    assert child_of(tmp_path, written) == plan.Task(
        "t",
        "Sign",
        "Both pages",
        plan.InputRef(("people", "0")),
        (plan.InputRef(("claimant",)), "user:bo", "user:cy"),
        ("complete", "delegate"),
        {"amount": plan.StateField("number"), "my note": plan.StateField("string", optional=True)},
        plan.InputRef(()),
        100,
    )


def test_members_go_by_order_and_one_with_none_follows_the_one_before(tmp_path):
    orders = {"a": "", "b": "order = 2", "c": "", "d": "order = -1", "e": "order = 1.5", "f": "order = 2"}
    tasks = "".join(f"<Task #{id} {{ {OWNED} {order} }}>" for id, order in orders.items())
    inner = f'<TaskGroup #in {{ executionMode = "ANY" order = 1 name = "Either" }} [ {TASK} ]>'
    group = child_of(tmp_path, f"<TaskGroup #g [ {tasks} {inner} ]>", "g")
    assert (group.mode, [task.id for task in group.tasks()]) == ("SEQUENTIAL", list("datebcf"))
    assert group.members[2] == plan.TaskGroup("in", "ANY", (plan.Task("t", owner="user:ana"),), "Either")


def test_any_attribute_may_come_from_the_config(tmp_path):
    config = """<Config [ <ConfigEntry #c {
      owner = "group:audit" barred = ["input://who" "config://#c/boss"] boss = "bo" due = 5 type = "number"
      form = { amount = "config://#c/type" } may = ["refuse"]
    }> ]>"""
    written = """<Task #t {
      ownerAccount = "config://#c/owner" exclude = "config://#c/barred" dueMs = "config://#c/due"
      form = "config://#c/form" operations = "config://#c/may"
    }>"""
    assert child_of(tmp_path, written, more=config) == plan.Task(
        "t",
        owner="group:audit",
        exclude=(plan.InputRef(("who",)), "user:bo"),
        operations=("refuse",),
        form={"amount": plan.StateField("number")},
        due_ms=5,
    )


def test_a_space_as_an_editor_saves_it(tmp_path):
    written = '<Task #审批 {\townerAccount = "Jose\u0301" }>'
    space = f"\ufeff<!-- 任务 -->\r\n<TaskSpace version=1 [\r\n\t{written}\r\n]>\r\n"
    manifest = flow(STEP.replace("#t", "#审批"), root="BPCtrlFlow")
    revision = revision_of(tmp_path, {"manifest.xnl": manifest, "task.space.xnl": space})
    assert revision.plan.body == (plan.TaskStep("s", plan.Task("审批", owner="user:Jos\u00e9")),)
    assert revision.files["b/task.space.xnl"] == space.encode()


def test_a_task_step_may_be_entered_again_or_in_a_handler(tmp_path):
    for body in (
        f"<ForEach #e {{ when = {F} }} [ <Until #u {{ when = {F} }} [ {STEP} ]> ]>",
        f"<Ensure #e ( <OnFault [ {STEP} ]> )>",
    ):
        assert revision_of(tmp_path, process(TASK, body)).plan.profile == "BPCtrlFlow"


def test_tasks_and_groups_count_towards_the_limit(tmp_path):
    members = GROUP + "".join(TASK.replace("#t", f"#t{n}") for n in range(998))
    assert revision_of(tmp_path, process(members))
    over = process(members).replace("<TaskSpace", "‸<TaskSpace")
    loaded, marked = load_bundle(tmp_path, over, limits=Limits(max_tasks=999))
    assert (codes(loaded), places(loaded)) == (["too-many-tasks"], marked)


def nested(depth):
    return "".join(f"<TaskGroup #g{n} [" for n in range(depth)) + TASK + "]>" * depth


def test_groups_nest_as_deep_as_xnl_does(tmp_path):
    assert [task.id for task in child_of(tmp_path, nested(95), "g0").tasks()] == ["t"]
    for limits in (Limits(), Limits(max_xnl_depth=10_000)):
        assert codes(load_bundle(tmp_path, process(nested(900)), limits=limits)[0]) == ["nesting-too-deep"]
