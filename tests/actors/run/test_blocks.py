def use(id, block="shared"):
    return f'<RunBlock #{id} {{ block = "block://#{block}" }}>'


def shared(body):
    return f"<Blocks [ <Block #shared [ {body} ]> ]>"


async def run_with(world, body, block, input=0, **more):
    # The world writes the functions that the body names.
    named = " ".join(f"@{name}" for name in ("add_one", "fail", "hold"))
    children = shared(block).replace("@", '"vfs://./steps.py#').replace("!", '"')
    return await world.run(f"<!-- {named} --> {body}", input, children=children, **more)


async def test_a_block_runs_in_place_and_each_use_is_an_occurrence_of_its_own(world):
    body = use("first") + use("second") + "<Run #last { src = @add_one }>"
    run = await run_with(world, body, "<Run #add { src = @add_one! }>")
    assert (run.output, run.paths) == (3, ["first/add", "second/add", "last"])


async def test_a_return_in_a_block_ends_the_flow(world):
    run = await run_with(world, use("only") + "<Run #never { src = @fail }>", "<Return #done { value = 7 }>")
    assert (run.status, run.output, run.paths) == ("completed", 7, [])


async def test_two_lanes_wait_in_one_block_across_a_restart(world):
    body = f"<Parallel #p ( <Lanes [ <Lane #a [ {use('x')} ]> <Lane #b [ {use('y')} ]> ]> )>"
    wait = '<ExternalJob #job { signalKind = "k" signalKey = "go" }> <Run #add { src = @add_one! }>'
    run = await run_with(world, body, wait)
    assert run.waiting_at == ["p/a/x/job", "p/b/y/job"]
    await world.signal(run, "go", 10)
    await world.restart()
    await world.signal(run, "go", 20)
    assert run.output == {"a": 11, "b": 21}


async def test_a_step_in_a_block_knows_the_fault_that_led_to_it(world):
    body = f"""<Fallback #f [
      <Strategy #first [ <Run #try {{ src = @fail }}> ]> <Strategy #second [ {use("mend")} ]>
    ]>"""
    code = "def code_of(runtime, input, config):\n    return runtime.fault['code']\n"
    run = await run_with(world, body, "<Run #look { src = @code_of! }>", code=code)
    assert run.output == "broken"


async def test_an_ensure_in_a_block_is_wound_up_by_a_cancellation(world):
    block = "<Ensure #e ( <OnCancel [ <Run #undo { src = @add_one! }> ]> ) [ <Run #do { src = @hold! }> ]>"
    run = await run_with(world, use("u"), block)
    await world.cancel(run)
    assert (run.status, run.paths) == ("cancelled", ["u/e/do", "u/e/undo"])
