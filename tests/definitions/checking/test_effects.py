"""`effect://` steps, Notify and Resources: their problems, and what they are read as."""

import pytest

from ctrlflow.definitions.loading import load
from ctrlflow.definitions.values import decode
from tests.support.xnl import F, codes, flow, load_bundle, places, revision_of, write

BUG = 'name = "bug" type = "ticket"'
NOTICE = 'recipient = "ana" title = "Hi"'
CONFIG = """<Config [
  <ConfigEntry #bug { name = "bug" type = "ticket" key = "input://id" }>
  <ConfigEntry #parts { src = "effect://create_entity" often = "daily" policy = "link" }>
]>"""


def step(config, capability="create_entity"):
    return f'<Run #e {{ src = "effect://{capability}" config = {config} }}>'


def entity(more="", **options):
    return flow(step(f"{{ {BUG} {more} }}"), **options)


def notice(more):
    return flow(step(f'{{ name = "news" {more} }}', "send_notification"))


def each(body, **options):
    return flow(f"<ForEach #each {{ when = {F} }} [ {body} ]>", **options)


def notify(attributes, on='"order.placed"', mark=""):
    children = f"<On {{ fact = {on} }}> <Then [ {mark}<Notify {{ {attributes} }}> ]>"
    return f'<Automation #t.Auto apiVersion="depa.flows/v1" version="1" (\n{children}\n)>'


def resources(members, root="AICtrlWorkflow", mark=""):
    manifest = flow(root=root, children=f"{mark}<Resources [ {members} ]>")
    return {"manifest.xnl": manifest, "prompt.md": "Be brief.", "notes/a.md": "A"}


def resource(src, id="#p"):
    return f"<Resource {id} {{ src = {src} }}>"


PROMPT = '"vfs://./prompt.md"'
BAD_NOTICES = (
    *('window = ‸"yearly"', 'timezone = ‸"Berlin"', 'timezone = ‸"localtime"', 'timezone = ‸"../UTC"'),
    *('windowAt = ‸"2030-01-31"', "windowAt = ‸5", 'topic = ‸""', "body = ‸[]", f'topic = ‸"{"x" * 1001}"'),
)
ERRORS = {
    "invalid-code-ref": [
        *(flow(f'<Run #e {{ src = ‸"effect://{name}" }}>') for name in ("", "create_entiy", "once", "a/b")),
        flow('<Require #r { when = ‸"effect://create_entity" }>'),
        flow('<Return #r { src = ‸"effect://create_entity" }>'),
    ],
    "invalid-effect": [
        flow('‸<Run #e { src = "effect://send_notification" }>'),
        *(flow(step(f"‸{config}")) for config in ('{ name = "bug" }', '{ type = "t" }', '"bug"', "[1]", "0")),
        flow(step("‸{}", "ingest_to_collection")),
        *(
            flow(step(f'{{ type = "t" name = ‸{name} }}'))
            for name in ('""', "7", "null", '"a\\nb"', f'"{"x" * 201}"', '"input://name"')
        ),
        *map(entity, ('on_duplicate = ‸"link"', 'onDuplicate = ‸"link"', "fields = ‸[]", "body = ‸1")),
        *map(entity, ("key = ‸true", "key = ‸1.5", 'key = ‸["input://a"]', 'title = ‸"input://title"')),
        entity('on_duplicate = "skip" onDuplicate = ‸"skip"'),
        entity('on_duplicate = ‸"config://#parts/policy"', children=CONFIG),
        flow(step('{ name = ‸"card" }', "upsert_context_card")),
        *map(notice, BAD_NOTICES),
        *(notify(f"{NOTICE} {wrong}") for wrong in BAD_NOTICES),
        notify('recipient = ‸["ana" "bo"] title = ‸""'),
    ],
    "effect-key-missing": [
        *(each(step(f"‸{{ {BUG} {key} }}")) for key in ("", 'key = "fixed"', "key = 1", "key = null")),
        each(f"<Until #u {{ when = {F} }} [ {step(f'‸{{ {BUG} }}')} ]>"),
        each(f"<Ensure #s ( <OnFault [ {step(f'‸{{ {BUG} }}')} ]> ) []>"),
        each(step('‸{ name = "news" }', "send_notification")),
        each(step('‸{ collection = "c" key = "fixed" }', "ingest_to_collection")),
    ],
    "invalid-input-ref": [
        *(entity(f'key = ‸"input://{path}"') for path in ("a//b", "a/", "/a", "#a")),
        entity('fields = ‸{ tags = ["input://a" "input://a//b"] }'),
    ],
    # Each is reported once, and nothing else for its sake.
    "unresolved-config-ref": [
        flow(step('‸"config://#no"')),
        each(step('‸"config://#no"')),
        entity('key = ‸"config://#no"'),
        notify('recipient = ‸"config://#no" title = "Hi"'),
    ],
    "bare-word": [flow(step("‸bug")), entity("on_duplicate = ‸skip"), notify(f"{NOTICE} window = ‸daily")],
    "invalid-fact-ref": [notify(f'{NOTICE} topic = ‸"fact://data//id"')],
    "missing-attribute": [
        notify('recipient = "ana"', mark="‸"),
        notify('title = "Hi"', mark="‸"),
        resources("‸<Resource #p>"),
    ],
    "invalid-resource": [
        resources("‸" + resource(PROMPT, id="")),
        resources(f"{resource(PROMPT)} ‸{resource(PROMPT)}"),
        *(resources(resource(f'‸"{src}"')) for src in ("prompt.md", "vfs://./", "file://./prompt.md")),
    ],
    "vfs-ref-missing": [
        resources(resource(f'‸"vfs://{path}"')) for path in ("./no.md", "./notes", "@/no.md")
    ],
    "path-outside-root": [resources(resource('‸"vfs://./../b/prompt.md"'))],
    "unexpected-element": [resources(f"‸<Prompt #p {{ src = {PROMPT} }}>")],
    "facet-not-allowed": [
        resources(resource(PROMPT), root, "‸") for root in ("WorkCtrlFlow", "BPCtrlFlow", "InstantCtrlFlow")
    ],
    "statement-not-allowed": [
        flow('<CallFlow #c { flow = ‸"ai-ctrl-workflow://t.Ai" }>', root="InstantCtrlFlow"),
        flow('<CallFlow #c { flow = ‸"bp-ctrl-flow://t.People" }>', root="AICtrlWorkflow"),
    ],
}
WARNINGS = {
    "literal-input-ref": [
        *(entity(f'body = ‸"{text}"') for text in ("See input://url", "inputs://url", "Input://url")),
        entity('fields = { a = "input://a" b = [‸"input:/b"] }'),
        notify('recipient = ‸"input://owner" title = "Hi"'),
    ],
    "literal-fact-ref": [notify('recipient = "ana" title = ‸"Order fact://data/id"')],
    "unknown-attribute": [
        notify(f'{NOTICE} ‸window_at = "fact://time"'),
        resources(f'<Resource #p {{ src = {PROMPT} ‸kind = "prompt" }}>'),
    ],
    "automation-loop": [
        notify(NOTICE, f'‸"ctrlflow.{type}"')
        for type in ("notification.sent", "delivery.failed", "delivery.unknown", "delivery.delivered", ">")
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
    assert all(0 < len(d.message) < 400 and d.remedy.endswith((".", "?")) for d in loaded.diagnostics)
    assert bool(loaded.revisions or loaded.automations) == (severity == "warning")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (flow(step("{}", "create_entiy")), "Did you mean create_entity?"),
        (entity("feilds = {}"), "Did you mean fields?"),
        (entity('on_duplicate = "link"'), 'Give "create_new" or "skip" or "update".'),
        (entity('on_duplicate = "skip" onDuplicate = "skip"'), "Keep one of the two."),
        (entity("key = true"), "Give 1 to 200 characters on one line, or a whole number."),
        (flow(step('{ name = "bug" }')), 'Add type = "…" to its config.'),
    ],
)
def test_the_remedy_says_what_to_write(tmp_path, text, remedy):
    assert [d.remedy for d in load_bundle(tmp_path, text)[0].diagnostics] == [remedy]


def test_a_steps_config_is_resolved_and_respelt_and_keeps_its_paths_for_the_run(tmp_path):
    config = '{ name = "n" window = "config://#parts/often" windowAt = "input://at" body = "input://" }'
    whole = '<Run #whole { src = "config://#parts/src" config = "config://#bug" }>'
    text = flow(step(config, "send_notification") + whole, children=CONFIG)
    assert [(run.src.export, decode(run.src.config)) for run in revision_of(tmp_path, text).plan.body] == [
        (
            "send_notification",
            {"name": "n", "window": "daily", "window_at": "input://at", "body": "input://"},
        ),
        ("create_entity", {"name": "bug", "type": "ticket", "key": "input://id"}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        each(step(f'{{ {BUG} key = "input://id" }}')),
        each(step(f'{{ {BUG} key = "input://" }}')),
        each(step('"config://#bug"'), children=CONFIG),
        each(step('{ collection = "c" }', "ingest_to_collection")),
        each('<Run #e { src = "effect://upsert_context_card" }>'),
        flow(f"<ForEach #each {{ when = {F} }} []> {step(f'{{ {BUG} }}')}"),
        flow(f"<Until #u {{ when = {F} }} [ {step(f'{{ {BUG} }}')} ]>"),
        flow(f"<Parallel #p ( <Lanes [ <Lane #a [ {step(f'{{ {BUG} }}')} ]> ]> )>"),
        entity(root="InstantCtrlFlow"),
    ],
)
def test_a_key_is_needed_only_in_a_for_each_and_may_come_from_the_item(tmp_path, text):
    assert load_bundle(tmp_path, text)[0].diagnostics == []


def test_an_entry_that_an_effect_may_read_from_the_input_is_still_plain_text_for_a_function(tmp_path):
    body = step('"config://#bug"') + f'<Run #f {{ src = {F} config = "config://#bug" }}>'
    assert codes(load_bundle(tmp_path, flow(body, children=CONFIG))[0]) == ["literal-input-ref"]


@pytest.mark.parametrize(
    ("more", "read"),
    [
        ("", {}),
        ('window = "daily"', {"window": "daily", "window_at": "fact://time"}),
        (
            'window = "fact://data/often" windowAt = "fact://data/at" timezone = "Asia/Tokyo"',
            {"window": "fact://data/often", "window_at": "fact://data/at", "timezone": "Asia/Tokyo"},
        ),
    ],
)
def test_a_notifys_window_is_that_of_its_fact_unless_it_names_a_time(tmp_path, more, read):
    loaded, _ = load_bundle(tmp_path, notify(f"{NOTICE} {more}"))
    assert loaded.diagnostics == []
    assert loaded.automations[0].effect == {"recipient": "ana", "title": "Hi", **read}


def test_resources_are_frozen_from_the_bundle_and_the_workspace_and_count_in_the_revision(tmp_path):
    files = resources(resource(PROMPT) + resource('"vfs://@/tone.md"', "#tone"))
    write(tmp_path, {"tone.md": "Höflich."})
    first = revision_of(tmp_path, files)
    texts = {id: first.files[key].decode() for id, key in first.plan.resources.items()}
    assert texts == {"p": "Be brief.", "tone": "Höflich."}
    assert b"A" not in first.files.values()
    assert revision_of(tmp_path, files | {"prompt.md": "Be kind."}) != first


def test_a_resource_that_is_not_text_is_refused(tmp_path):
    marked = write(tmp_path, resources(resource(f"‸{PROMPT}")))
    (tmp_path / "prompt.md").write_text("Be brief.", "utf-16")
    loaded = load([tmp_path])
    assert (codes(loaded), places(loaded)) == (["invalid-resource"], marked)
