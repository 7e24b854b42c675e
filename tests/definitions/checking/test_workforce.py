"""Workflows, Agents, ResourceTypes and DomainPacks: their problems and links, and how they are read."""

import random
import re
from pathlib import Path

import pytest

from ctrlflow.definitions.conditions import All, Check
from ctrlflow.definitions.loading import load
from ctrlflow.definitions.plan import ResourceAction, StateField
from ctrlflow.definitions.workforce.definitions import Action, Agent, Requirement, ResourceType, Slot
from tests.support.xnl import MARK, codes, flow, instant, places, write

EXAMPLE = Path(__file__).parents[3] / "examples/release-review"
META = 'apiVersion="depa.flows/v1" version="1"'
FLOW = 'flow = "work-ctrl-flow://t.Flow"'
SLOT = '<Slot #doer { accepts = ["agent" "user"] }>'
NEEDS = '<Requirement #repo { type = "t.Repo" }>'
ON = '<Transition #on { to = "end" }>'
END = '<State #end { end = "done" }>'
RELEASE_REVIEW = """
<Workflow #acme.ReleaseReview apiVersion="depa.flows/v1" version="1.0.0" { input = { tag = "string" } } (
  <Slots [ <Slot #reviewer { accepts = ["agent" "user"] }> <Slot #releaser { accepts = ["agent"] }> ]>
  <Requires [ <Requirement #repo { type = "acme.Repository" }>
              <Requirement #target { type = "acme.Environment" capability = "deploy" }> ]>
) [
  <State #review { slot = "reviewer" output = { verdict = "string" notes = "string?" } maxAttempts = 3 } [
    <Transition #pass { to = "release" }
      ( <When [ <Check { value = "result://verdict" equals = "pass" }> ]> )>
    <Transition #fail { to = "rejected" }
      ( <When [ <Check { value = "result://verdict" equals = "fail" }> ]> )>
  ]>
  <State #release { slot = "releaser" output = { url = "string" } }
    [ <Transition #shipped { to = "released" }> ]>
  <State #released { end = "done" }>
  <State #rejected { end = "failed" }>
]>
"""


def state(attributes="", ways=ON, id="work"):
    return f'<State #{id} {{ slot = "doer" {attributes} }} [ {ways} ]>'


def workflow(*states, slots=SLOT, needs=NEEDS, attributes='input = { tag = "string" }', more=""):
    body = "\n".join(states or (state(), END))
    children = f"<Slots [ {slots} ]>\n<Requires [ {needs} ]> {more}"
    return f"<Workflow #t.Job {META} {{ {attributes} }} (\n{children}\n) [\n{body}\n]>"


def working(attributes="", ways=ON):
    return workflow(state(attributes, ways), END)


def when(conditions, output='output = { verdict = "string" detail = "object?" }'):
    return working(output, f'<Transition #on {{ to = "end" }} ( <When [ {conditions} ]> )>')


def reading(reference, mark=MARK, **options):
    return when(f'<Check {{ value = {mark}"{reference}" exists = true }}>', **options)


def agent(attributes=f'fills = ["doer"] {FLOW}', rest=""):
    return f"<Agent #t.Bot {META} {{ {attributes} }} {rest}>"


def kind(attributes='capabilities = ["read"]', children=""):
    return f"<ResourceType #t.Repo {META} {{ {attributes} }} (\n{children}\n)>"


def actions(members):
    return kind(children=f"<Actions [ {members} ]>")


def pack(attributes=""):
    return f"<DomainPack #t.Pack {META} {{ {attributes} }}>"


def then(effect, on='"a.b"'):
    return f"<Automation #t.Auto {META} (\n<On {{ fact = {on} }}>\n<Then [ {effect} ]>\n)>"


def create(attributes="", mark=""):
    return then(f'{mark}<CreateIssue {{ workflow = "t.Job" {attributes} }}>')


def creating(attributes, **options):
    """Beside its Workflow."""
    return create(attributes, MARK), workflow(**options)


def submit(attributes):
    return then(f'<SubmitResult {{ issue = "fact://data/issue" {attributes} }}>')


def acting(config, more="", root=flow, mark=""):
    return root(f'<Run #a {{ src = {mark}"effect://resource_action" {config} {more} }}>', name="t.Acting")


def many(member):
    return " ".join(member.replace("#n", f"#n{number}") for number in range(101))


TAG = 'input = { tag = "v1" }'
DEPLOY = 'requirement = "repo" action = "deploy"'
ERRORS = {
    "unreachable-state": [
        workflow(state(), END, MARK + state(id="lost")),
        workflow(state(), END, '‸<State #other { end = "failed" }>'),
        workflow(
            state(),
            END,
            MARK + state(id="a", ways='<Transition #t { to = "b" }>'),
            MARK + state(id="b"),
        ),
    ],
    "no-way-to-end": [
        workflow(MARK + state(ways="")),
        workflow(MARK + state(ways='<Transition #t { to = "work" }>')),
        workflow(
            state(
                ways='<Transition #t { to = "a" } ( <When [ <Check { value = "issue://id" in = [] }> ]> )>'
                + ON
            ),
            MARK + state(id="a", ways='<Transition #t { to = "b" }>'),
            MARK + state(id="b", ways='<Transition #t { to = "a" }>'),
            END,
        ),
    ],
    "unknown-slot": [workflow(f'<State #work {{ slot = ‸"dooer" }} [ {ON} ]>', END)],
    "unknown-state": [working(ways='<Transition #t { to = ‸"ned" }>')],
    "unreachable-transition": [working(ways=f'{ON} ‸<Transition #late {{ to = "end" }}>')],
    "undeclared-field": [
        *map(reading, ("result://verdikt", "result://verdict/length", "issue://nothing", "issue://entry/0")),
        *map(reading, ("issue://input/name", "issue://input/tag/0", "issue://assignees/boss")),
        *map(reading, ("issue://results/end", "issue://results/work/notes", "issue://resources/repo/path")),
        reading("result://verdict", output=""),
        when('<Not [ <Any [ <Check { value = "result://verdict" equals = ‸"issue://input/name" }> ]> ]>'),
        when('<Check { value = "result://verdict" in = ‸["a" "result://other"] }>'),
        reading("issue://input/tag").replace('input = { tag = "string" }', ""),
    ],
    "invalid-guard": [*map(reading, ("verdict", "fact://data/n", "result://", "issue://input//tag"))],
    "invalid-condition": [
        when('‸<Check { value = "result://verdict" }>'),
        when('<Check { value = "result://verdict" atLeast = ‸"1" }>'),
        working(ways='<Transition #t { to = "end" } ( ‸<When> )>'),
    ],
    "invalid-workflow": [
        f"‸<Workflow #t.Job {META}>",
        MARK + workflow(END, state()),
        *(
            workflow(state(), f'‸<State #end {{ end = "done" {each} }}>')
            for each in ('slot = "doer"', "output = {}")
        ),
        workflow(state(), f'‸<State #end {{ end = "done" }} [ {ON} ]>'),
    ],
    "invalid-id": [
        workflow(slots=f'{SLOT} ‸<Slot {{ accepts = "user" }}>'),
        working(ways='‸<Transition { to = "end" }>'),
        working(ways=f'‸<Transition #{"t" * 201} {{ to = "end" }}>'),
        workflow(needs='‸<Requirement #self { type = "t.Repo" }>'),
        kind(children="<Events [ ‸<Event> ]>"),
    ],
    "duplicate-id": [
        workflow(state(), END, MARK + END),
        workflow(slots=f"{SLOT} ‸{SLOT}"),
        workflow(needs=f"{NEEDS} ‸{NEEDS}"),
        actions(f"<Action #a {{ {FLOW} }}> ‸<Action #a {{ {FLOW} }}>"),
    ],
    "too-many-members": [
        MARK + workflow(many(END.replace("#end", "#n"))),
        kind(children=f"‸<Events [ {many('<Event #n>')} ]>"),
    ],
    "missing-attribute": [
        workflow(slots="‸<Slot #doer>"),
        workflow(needs="‸<Requirement #repo>"),
        workflow(f"‸<State #work [ {ON} ]>", END),
        working(ways="‸<Transition #t>"),
        MARK + agent(FLOW),
        MARK + agent('fills = "doer"'),
        actions("‸<Action #a>"),
        then("‸<CreateIssue>"),
        then("‸<SubmitResult { attempt = 1 }>"),
        then('‸<SubmitResult { issue = "default-1" }>'),
    ],
    "invalid-attribute": [
        *(
            workflow(slots=f"<Slot #doer {{ accepts = ‸{each} }}>")
            for each in ('["user" "robot"]', "[]", "1")
        ),
        workflow(needs='<Requirement #repo { type = ‸"a repo" }>'),
        workflow(attributes='input = ‸"object"'),
        workflow(state(), '<State #end { end = ‸"released" }>'),
        *map(working, ("maxAttempts = ‸101", "output = ‸[]", "description = ‸1")),
        agent(f"fills = ‸1 {FLOW}"),
        *map(kind, ('credential = ‸"yes"', "properties = ‸1", "capabilities = ‸[]")),
        actions(f'<Action #a {{ {FLOW} approval = ‸"true" }}>'),
        pack("includes = ‸{}"),
        *map(create, ('goalPrefix = ‸"Release "', 'goal = ‸""', f'goal = ‸"{"g" * 1001}"', 'owner = ‸"a:b"')),
        *map(create, ('assignees = ‸["ana"]', 'resources = ‸{ repo = "a b" }', 'dependsOn = ‸"default-1"')),
        then('<CreateIssue { workflow = ‸"workflow://t.Job" }>'),
        *map(submit, ("attempt = ‸0", 'attempt = ‸"1"', "state = ‸[]")),
        acting(f"config = {{ {DEPLOY} }}", 'limit = ‸"api"'),
    ],
    "invalid-positive-integer": [working("maxAttempts = ‸0"), agent(f'fills = "doer" {FLOW} capacity = ‸0')],
    "invalid-field-type": [
        workflow(attributes='input = { tag = ‸"text" }'),
        kind(children='<Events [ <Event #a.b { data = { n = ‸"int" } }> ]>'),
        # What reads that field is not blamed too.
        reading("result://verdict", "", output='output = { verdict = ‸"text" }'),
        (create(TAG), workflow(attributes='input = { tag = ‸"text" }')),
    ],
    "bare-word": [
        workflow(slots="<Slot #doer { accepts = [‸user] }>"),
        working(ways="<Transition #t { to = ‸end }>"),
    ],
    "invalid-account": [workflow(slots='<Slot #doer { accepts = "user" assignee = ‸"robot:r2" }>')],
    "invalid-assignee": [
        workflow(slots='<Slot #doer { accepts = "user" assignee = ‸"agent:t.Bot" }>'),
        workflow(slots='<Slot #doer { accepts = "agent" assignee = ‸"group:qa" }>'),
        creating(f'{TAG} assignees = {{ doer = "ana" }}', slots='<Slot #doer { accepts = "agent" }>'),
    ],
    "unknown-attribute": [
        working("‸maxAtempts = 2"),
        working(ways='<Transition #t { to = "end" ‸when = "result://verdict" }>'),
        actions(f"<Action #a {{ {FLOW} ‸aproval = true }}>"),
        actions(f"<Action #a ‸approval=true {{ {FLOW} }}>"),
        agent(f'fills = "doer" {FLOW} ‸model = "large"'),
        pack("‸include = []"),
    ],
    "unexpected-element": [
        working(ways='<Transition #t { to = "end" } ( ‸<Whenn> )>'),
        workflow(more="‸<Require>"),
        workflow(state(), END, "‸<Run #r>"),
        workflow(slots=f'{SLOT} ‸"boss"'),
        kind(children="<Events [ ‸<Fact #a> ]>"),
    ],
    "unexpected-body": [
        working(ways='<Transition #t { to = "end" } [ ‸<When> ]>'),
        agent(rest="[ ‸<Run #r> ]"),
        pack()[:-1] + ' [ ‸"t.Job" ]>',
    ],
    "invalid-fact-type": [kind(children="<Events [ ‸<Event #ctrlflow.run.started> ]>")],
    "invalid-fact-ref": [create('input = ‸"fact://data//tag"'), submit('attempt = ‸"fact://data/"')],
    "invalid-flow-ref": [
        *(agent(f'fills = "doer" flow = ‸"{each}"') for each in ("t.Flow", "bp-ctrl-flow://t.Flow")),
        (actions('<Action #a { flow = ‸"work-ctrl-flow://t.Bot" }>'), agent()),
    ],
    "runtime-capability-unavailable": [f"‸<{tag} #t.Thing {META}>" for tag in ("Project", "Resource")],
    "container-id-not-fqn": [
        MARK + each.replace("#t.", "#") for each in (workflow(), agent(), kind(), pack())
    ],
    "container-missing-meta": [MARK + pack().replace(' version="1"', "")],
    "duplicate-flow": [(agent(), MARK + kind().replace("t.Repo", "t.Bot"))],
    "statement-not-allowed": [acting(f"config = {{ {DEPLOY} }}", root=instant, mark=MARK)],
    "invalid-effect": [
        *(
            acting(f"config = ‸{{ {each} }}")
            for each in (
                'requirement = "repo"',
                'requirement = "repo" action = "input://action"',
                'requirement = "" action = "deploy"',
                f'{DEPLOY} tag = "v1"',
            )
        ),
        acting('config = ‸‸"deploy"'),
        acting("").replace("<Run", "‸‸<Run"),
    ],
    "invalid-input-ref": [acting(f'config = ‸{{ {DEPLOY} arguments = {{ tag = "input://a//b" }} }}')],
    "unknown-capability": [
        (workflow(needs='‸<Requirement #r { type = "t.Repo" capability = "reed" }>'), kind())
    ],
    "definition-not-found": [
        (workflow(needs='‸<Requirement #r { type = "t.Bot" }>'), agent()),
        (then('‸<CreateIssue { workflow = "t.Bot" }>'), agent()),
        (pack('includes = ["t.Bot" ‸"t.Gone"]'), agent()),
        pack('includes = ‸"t.Pack"'),
    ],
    "slot-not-found": [
        creating(f'{TAG} assignees = {{ boss = "{who}" }}') for who in ("ana", "fact://subject")
    ],
    "requirement-not-found": [creating(f'{TAG} resources = {{ site = "fact://subject" }}')],
    "invalid-input": [
        *map(creating, ("", "input = { tag = 1 }", 'input = { tag = "v1" more = "fact://data/n" }')),
        *map(creating, ('input = "v1"', 'input = ["fact://data/tag"]')),
    ],
}
WARNINGS = {
    "definition-not-found": [
        (workflow(needs='‸<Requirement #r { type = "t.Rep" }>'), kind()),
        (then('‸<CreateIssue { workflow = "t.Jb" }>'), workflow()),
    ],
    "unknown-slot": [(MARK + agent(f'fills = ["doer" "boss"] {FLOW}'), workflow())],
    "flow-not-found": [agent('fills = "doer" flow = ‸"work-ctrl-flow://t.Later"')],
    "automation-loop": [then('<CreateIssue { workflow = "t.Job" }>', '‸"ctrlflow.issue.failed"')],
}
CASES = [
    pytest.param(
        severity, code, texts if isinstance(texts, tuple) else (texts,), id=f"{code}-{severity}-{number}"
    )
    for severity, table in (("error", ERRORS), ("warning", WARNINGS))
    for code, cases in table.items()
    for number, texts in enumerate(cases)
]


def load_texts(folder, *texts):
    files = {f"{number}.xnl": text for number, text in enumerate(texts)}
    marked = write(folder, files)
    return load([folder / name for name in files], deployed={"t.Flow": "WorkCtrlFlow"}), marked


def usable(loaded):
    return len(loaded.definitions) + len(loaded.automations) + len(loaded.revisions)


def read(folder, *texts):
    loaded, _ = load_texts(folder, *texts)
    assert loaded.diagnostics == []
    return [*loaded.definitions, *loaded.automations, *loaded.revisions]


@pytest.mark.parametrize(("severity", "code", "texts"), CASES)
def test_a_problem_has_its_code_and_place(tmp_path, severity, code, texts):
    loaded, marked = load_texts(tmp_path, *texts)
    assert {(d.severity, d.code) for d in loaded.diagnostics} == {(severity, code)}
    assert places(loaded) == marked
    assert all(0 < len(d.message) < 400 and d.remedy.endswith((".", "?")) for d in loaded.diagnostics)
    assert (usable(loaded) == len(texts)) == (severity == "warning")


@pytest.mark.parametrize(
    ("texts", "remedy"),
    [
        (ERRORS["unknown-slot"], "Did you mean doer?"),
        ([reading("result://verdikt")], "Did you mean verdict?"),
        ([reading("issue://entry/0")], "Shorten the path."),
        ([actions(f"<Action #a {{ {FLOW} aproval = true }}>")], "Did you mean approval?"),
        (WARNINGS["definition-not-found"][0], "Did you mean t.Repo?"),
        ([f"<Resource #t.Shop {META}>"], "Make it with `ctrlflow resource set`."),
    ],
)
def test_the_remedy_says_what_to_write(tmp_path, texts, remedy):
    assert [d.remedy for d in load_texts(tmp_path, *texts)[0].diagnostics] == [remedy]


def test_the_release_review_is_read_as_it_is_written(tmp_path):
    [review] = read(tmp_path, RELEASE_REVIEW)
    assert (review.first, review.input) == ("review", {"tag": StateField("string", optional=False)})
    assert review.slots == {"reviewer": Slot(("agent", "user")), "releaser": Slot(("agent",))}
    assert review.requires["target"] == Requirement("acme.Environment", "deploy")
    assert {id: (each.slot, each.max_attempts, each.end) for id, each in review.states.items()} == {
        "review": ("reviewer", 3, None),
        "release": ("releaser", 1, None),
        "released": ("", 1, "done"),
        "rejected": ("", 1, "failed"),
    }
    assert [(way.to, way.when) for each in review.states.values() for way in each.transitions] == [
        ("release", Check("result://verdict", "equals", "pass")),
        ("rejected", Check("result://verdict", "equals", "fail")),
        ("released", All()),
    ]
    example = load([EXAMPLE])
    assert example.diagnostics == []
    assert review in example.definitions


def test_an_agent_a_type_and_an_action_step_are_read_as_they_are_written(tmp_path):
    children = f"""<Actions [ <Action #push {{ {FLOW} approval = true }}> <Action #pull {{ {FLOW} }}> ]>
        <Events [ <Event #repo.tagged> ]> <Requires [ {NEEDS} ]>"""
    bot, repo, step = read(
        tmp_path,
        agent(f'fills = "doer" {FLOW} capacity = 2'),
        kind('capabilities = ["read" "push"] credential = true', children),
        acting(f'config = {{ {DEPLOY} arguments = {{ tag = "input://tag" }} }}'),
    )
    assert bot == Agent("t.Bot", "1", "t.Flow", "WorkCtrlFlow", ("doer",), 2)
    assert repo == ResourceType(
        "t.Repo",
        "1",
        actions={
            "push": Action("t.Flow", "WorkCtrlFlow", approval=True),
            "pull": Action("t.Flow", "WorkCtrlFlow"),
        },
        events={"repo.tagged": {}},
        requires={"repo": Requirement("t.Repo")},
        capabilities=("push", "pull", "read"),
        credential=True,
    )
    assert list(step.plan.body) == [ResourceAction("a", "repo", "deploy", '{"tag":"input://tag"}')]


@pytest.mark.parametrize(
    "reference",
    [
        "result://detail/a/0",
        *(f"issue://{path}" for path in ("goal", "entry", "approval", "input", "input/tag", "results/work")),
        *(f"issue://{path}" for path in ("results/work/verdict", "assignees/doer", "resources/repo")),
    ],
)
def test_a_guard_may_read_what_is_declared_and_only_one_on_approval_minds_it(tmp_path, reference):
    [job] = read(tmp_path, reading(reference, ""))
    assert job.states["work"].transitions[0].minds_approval == (reference == "issue://approval")


@pytest.mark.parametrize(
    "attributes",
    [
        'input = "fact://data" assignees = "fact://data/who" resources = "fact://data/what"',
        'input = { tag = "fact://data/tag" } assignees = { doer = "fact://subject" } owner = "group:qa"',
        f'{TAG} goal = "fact://ctrlflowproject" goalPrefix = "For " dependsOn = ["default-1" "fact://subject"]',
    ],
)
def test_what_a_creation_takes_from_the_fact_is_left_for_later(tmp_path, attributes):
    assert len(read(tmp_path, create(attributes), workflow())) == 2


def test_every_problem_of_a_workflow_is_reported_in_one_pass(tmp_path):
    guarded = '<Transition #t { to = "work" } ( <When [ <Check { value = ‸"result://n" above = 1 }> ]> )>'
    text = workflow(f'‸<State #work {{ slot = ‸"boss" }} [ {guarded} ]>', MARK + END)
    loaded, marked = load_texts(tmp_path, text)
    assert places(loaded) == marked
    assert codes(loaded) == ["no-way-to-end", "unknown-slot", "undeclared-field", "unreachable-state"]


def test_the_longest_workflow_is_taken(tmp_path):
    chain = [state(id=f"s{n}", ways=f'<Transition #t {{ to = "s{n + 1}" }}>') for n in range(99)]
    [job] = read(tmp_path, workflow(*chain, END.replace("#end", "#s99")))
    assert len(job.states) == 100


def saved_otherwise(text):
    return "\ufeff<!-- <WorkCtrlFlow #t.Old> -->" + text.replace("\n", "\r\n\t")


def test_the_revisions_do_not_depend_on_how_the_files_are_saved(tmp_path):
    files = {file.name: file.read_text("utf-8") for file in EXAMPLE.iterdir() if file.is_file()}
    write(tmp_path, {name: saved_otherwise(text) if ".xnl" in name else text for name, text in files.items()})
    plain, other = load([EXAMPLE]), load([tmp_path])
    assert (other.diagnostics, other.tags, other.automations) == ([], plain.tags, plain.automations)
    assert [each.content_hash() for each in other.adoptable] == [
        each.content_hash() for each in plain.adoptable
    ]


def test_names_may_be_in_any_script(tmp_path):
    words = {
        "review": "审查",
        "releaser": "выпускающий",
        "verdict": "निर्णय",
        "acme": "Société",
        "repo": "مستودع",
    }
    text = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), RELEASE_REVIEW)
    [review] = read(tmp_path, text)
    assert (review.name, review.first) == ("Société.ReleaseReview", "审查")
    assert review.states["审查"].transitions[0].when.value == "result://निर्णय"
    loaded, marked = load_texts(tmp_path, text.replace('"result://निर्णय', '‸"result://verdict', 1))
    assert (codes(loaded), places(loaded)) == (["undeclared-field"], marked)


def test_definitions_in_a_bundles_folder_leave_the_bundle_whole(tmp_path):
    others = {f"{number}.xnl": text for number, text in enumerate([workflow(), agent(), kind(), pack()])}
    write(tmp_path, {"main.xnl": flow(), "config.xnl": "<Config>", **others})
    loaded = load([tmp_path])
    assert (loaded.diagnostics, loaded.main, len(loaded.definitions)) == ([], "t.Flow", 4)
    assert sorted(Path(name).name for name in loaded.revisions[0].files) == ["config.xnl", "main.xnl"]


def damage(chance, texts, tokens):
    """Mostly keeps the syntax, so that the checks behind the parser are reached."""
    number = chance.randrange(len(texts))
    parts = re.split(r"""("[^"]*"|#[\w.]+|\b\w+ = (?:"[^"]*"|\w+|\[[^]]*\]))""", texts[number])
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(1, len(parts), 2)
        name, is_pair, _ = parts[at].partition(" = ")
        value = chance.choice(tokens)
        parts[at] = chance.choice(
            ["", f"{name} = {value}", f"{name} = {{ doer = {value} }}", f"{name} = [{value}]"]
            if is_pair
            else ["", "#work", "#end", "#self", "#t.Job"]
            if name.startswith("#")
            else [value]
        )
    return [*texts[:number], "".join(parts), *texts[number + 1 :]]


def test_a_damaged_definition_is_read_or_has_an_error(tmp_path):
    chance = random.Random(1)
    texts = [text.replace(MARK, "") for case in CASES for text in case.values[2] if len(text) < 1000]
    tokens = [
        *sorted(set(re.findall(r'"[^"]*"', " ".join(texts)))),
        *["null", "true", "-1", "1e99", "{}", "[]"] * 9,
    ]
    whole = create(
        f'{TAG} assignees = {{ doer = "ana" }} resources = {{ repo = "fact://subject" }} owner = "bo"'
    )
    sets = [
        [whole, reading("issue://results/work/verdict", "")],
        [workflow(), actions(f'<Action #a {{ {FLOW} input = {{ n = "number" }} approval = true }}>')],
        [pack('includes = ["t.Bot"]'), agent()],
        [submit('attempt = 1 state = "work" result = { ok = true }')],
        [acting(f'config = {{ {DEPLOY} arguments = "input://" }}')],
    ]
    outcomes = set()
    for _ in range(300):
        damaged = damage(chance, chance.choice(sets), tokens)
        loaded, _ = load_texts(tmp_path, *damaged)
        assert bool(loaded.errors) == (usable(loaded) < len(damaged)), damaged
        assert all(each.content_hash() for each in loaded.adoptable)
        outcomes.update(codes(loaded) or ["clean"])
    assert {"clean", "undeclared-field", "invalid-input", "invalid-effect"} <= outcomes


@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ("equals = true", True),
        ('equals = "true"', False),
        ('in = ["true" 1]', False),
        ('in = ["true" false]', True),
        ("atLeast = 1", False),
        ("exists = true", True),
    ],
)
def test_a_guard_that_the_declared_type_rules_out(tmp_path, test, holds):
    way = f'<Transition #on {{ to = "end" }} ( <When [ <Check {{ value = "result://ok" {test} }}> ]> )>'
    write(tmp_path, {"job.xnl": workflow(state('output = { ok = "boolean" }', way), END)})
    assert [each.code for each in load([tmp_path]).diagnostics] == ["invalid-guard"] * (not holds)


@pytest.mark.parametrize(
    ("file", "before", "after", "code"),
    [
        ("release.xnl", '"target"', '"targt"', "unknown-requirement"),
        ("release.xnl", 'action = "deploy"', 'action = "deplo"', "unknown-action"),
        ("pack.xnl", ">", ' { includes = ["acme.ReleaseReview" "acme.Repository"] }>', "pack-incomplete"),
        (
            "on-tag.xnl",
            "<CreateIssue {.*}>",
            '<SubmitResult { issue = "a-1" state = "reveiw" }>',
            "unknown-state",
        ),
    ],
)
def test_a_name_that_none_of_the_given_definitions_has(tmp_path, file, before, after, code):
    files = {each.name: each.read_text() for each in EXAMPLE.iterdir() if each.is_file()}
    write(tmp_path, files | {file: re.sub(before, after, files[file], flags=re.DOTALL)})
    assert [(each.severity, each.code) for each in load([tmp_path]).diagnostics] == [("warning", code)]
