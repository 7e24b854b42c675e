"""effect://resource_action among the other statements, and when it is used wrongly."""

from tests.actors.issue.office import HOLD, PASS, act, forgiving

CALL = '<CallFlow #call { flow = "work-ctrl-flow://t.Child" }>'
FAIL = "<Run #x { src = @fail }>"
UNDO = act("undo", arguments='{ tag = "v0" }')


async def test_a_child_flow_has_the_issues_resources_and_its_arguments_may_read_its_input(office, world):
    async def host(runtime, input, config):
        return {"on": runtime.resource("target")["host"]}

    child = "<Run #host { src = @host }>" + act(arguments='{ tag = "input://on" }')
    await world.deploy(child, "t.Child", host=host)
    id = await office.begin(CALL)
    await office.check_sound()
    await office.grant()
    assert (office.done, await office.place(id)) == ([("a", "a")], ("done", "done"))
    await office.check_tidy()


async def test_an_action_that_cannot_be_called_is_a_fault_and_troubles_no_approver(office, world):
    wrong = [
        (act(arguments="{ tag = 1 }"), "invalid-arguments", "tag is"),
        (act(arguments=""), "invalid-arguments", "tag is missing"),
        (act(arguments='{ tag = "input://none" }'), "invalid-input-ref", "none"),
        (act(arguments=f'{{ tag = "{"v" * 1000}" }}'), "value-too-large", "max_issue_bytes"),
        (act(action="burn"), "action-not-allowed", "no capability burn. It can do deploy."),
        (act(action="probe"), "action-not-allowed", "no capability probe"),
        (act(requirement="moon"), "requirement-not-found", "Use target."),
    ]
    world.limits["max_issue_bytes"] = 1000
    strategies = " ".join(
        f"<Strategy #s{n} [ {step.replace('#act', f'#a{n}')} ]>" for n, (step, *_) in enumerate(wrong)
    )
    await office.open(HOLD + f"<Fallback #f [ {strategies} ]>")
    await office.set_site(capabilities=["deploy"])
    id = await office.create()
    run = await office.run_of(id)
    await world.release("hold", {})
    for fault, (_, code, reason) in zip(run.fault["causes"], wrong, strict=True):
        assert (fault["code"], fault["retryable"]) == (code, False)
        assert reason.lower() in fault["message"].lower()
    assert (await office.verdicts(id), office.done) == ([], [])

    outside = await world.run(act(), name="t.Outside")
    assert outside.fault["code"] == "issue-required"


async def test_an_action_cannot_call_another(office):
    id = await office.begin(act(action="probe"), action=act())
    (failed,) = await office.told(id, "attempt.failed")
    assert "action-not-allowed: An action's flow cannot call another" in failed["reason"]
    assert await office.verdicts(id) == []


async def test_only_so_many_actions_wait_at_once(office, monkeypatch):
    async def three(runtime, input, config):
        return [1, 2, 3]

    monkeypatch.setattr("ctrlflow.actors.issue.actions.MOST_REQUESTS", 2)
    id = await office.begin(f"<ForEach #each {{ when = @three concurrency = 3 }} [ {act()} ]>", three=three)
    assert "too-many-actions" in (await office.told(id, "attempt.failed"))[0]["reason"]
    assert await office.verdicts(id) == ["withdrawn", "withdrawn"]


async def test_a_handler_may_wait_for_an_approval_to_undo_an_action(office):
    id = await office.begin(f"<Ensure #e ( <OnFault [ {UNDO} ]> ) [ {act()} {FAIL} ]>")
    await office.grant()
    await office.check_sound()
    await office.grant()
    assert office.done == [("a", "v1"), ("a", "v0")]
    assert await office.gates(id) == [("attention", "attempts-exhausted")]


async def test_a_cancelled_issues_run_may_clean_up_but_gets_no_approval(office):
    handler = act("tidy", "probe", '{ tag = "tidy" }') + UNDO
    id = await office.begin(f"<Ensure #e ( <OnCancel [ {handler} ]> ) [ {forgiving(act())} {HOLD} ]>")
    run = await office.run_of(id)
    await office.cancel_issue(id)
    assert (run.status, run.paths, office.done) == ("cancelled", [], [("a", "tidy")])
    assert await office.verdicts(id) == ["withdrawn"]
    await office.check_tidy()


async def test_a_handler_that_waits_for_an_action_is_let_go_when_its_attempt_is_over(office):
    """Cancelling its run does not interrupt it."""
    await office.open(f"<Ensure #e ( <OnFault [ {UNDO} ]> ) [ {FAIL} ]>")
    for gate in ("approval", "readiness"):
        run = await office.run_of(id := await office.create())
        if gate == "readiness":
            await office.remove_resource("prod")
        assert [name for name, _ in await office.gates(id)] == [gate]
        await office.cancel_issue(id)
        assert (run.status, office.done) == ("cancelled", [])
    await office.check_tidy()


async def test_a_child_that_is_cut_off_in_its_handler_leaves_no_approval(office, world):
    await world.deploy(f"<Ensure #e ( <OnCancel [ {UNDO} ]> ) [ {HOLD} ]>", "t.Child")
    id = await office.begin(forgiving(f"<Timeout #t {{ timeoutMs = 1000 }} [ {CALL} ]>") + PASS)
    run = await office.run_of(id)
    await world.advance(seconds=1)
    assert await office.gates(id) == [("approval", "approval-pending")]
    await office.cancel(run.id, force=True)
    assert await office.verdicts(id) == ["withdrawn"]
    await office.cancel_issue(id)
    await office.check_tidy()
