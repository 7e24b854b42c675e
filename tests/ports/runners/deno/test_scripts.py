"""What is particular to TypeScript and JavaScript."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from deno import find_deno_bin
from structlog.testing import capture_logs

from ctrlflow.ports.runners import deno
from tests.support.commands import Commands
from tests.support.xnl import write


async def test_imports_work_however_they_are_spelled(stage):
    source = """\ufeff
    import { a } from "./lib/a";\r
    import { b } from "./lib/b.js";
    import { c } from "./lib";
    import { d } from "./ö 100%25/d.mjs";
    import data from "./data.json";
    import type { Gone } from "an-absent-package";
    import { AlsoGone } from "./absent";
    import { sep } from "node:path";
    import { EOL } from "os";
    enum Mode { On = 7 }
    export async function step(_: Gone & AlsoGone) {
      return [a, b, c, d, data.e, (await import("../shared")).f, sep, EOL, Mode.On];
    }"""
    names = {"a": "lib/a.ts", "b": "lib/b.ts", "c": "lib/index.js", "d": "ö 100%/d.mjs", "f": "../shared.ts"}
    others = {file: f'export const {name} = "{name}";' for name, file in names.items()}
    run = await stage.step(source, others=others | {"data.json": '\ufeff{"e": "e"}'})
    assert run.output == [*"abcdef", "/", "\n", 7], run.fault


async def test_languages_mix_in_a_flow_and_javascripts_values_become_data(stage):
    files = {
        "a.mjs": "export default () => ({ no: undefined, a: [undefined], at: new Date(0), n: 2n ** 64n })",
        "b.py": "def f(runtime, input, config):\n    return [input, input['n'] + 1]",
        "c.js": "export const f = (_, [input, n]) => new (class { input = input; n = typeof n; })();",
    }
    names = ("a.mjs#default", "b.py#f", "c.js#f")
    run = await stage.run(" ".join(f'<Run #{n[0]} {{ src = "vfs://./{n}" }}>' for n in names), files)
    first = {"a": [None], "at": "1970-01-01T00:00:00.000Z", "n": 2**64}
    assert run.output == {"input": first, "n": "bigint"}


async def test_what_javascript_can_throw_or_get_wrong_is_a_fault_that_says_so(stage):
    source = """
    import process from "node:process";
    class Closed extends Error {}
    export * from "./more.ts";
    export const step = (runtime, input) => ({
      text() { throw "just text"; },
      object() { throw { status: 500 }; },
      own() { throw new Closed("today", { cause: new RangeError("the root") }); },
      getter() { throw Object.defineProperty(new Error(), "message", { get() { throw 1; } }); },
      exit: () => process.exit(3),
      promise: () => ({ user: Promise.resolve(1) }),
      option: () => runtime.createEntity("a", "b", {}, { on_duplicate: "skip" }),
      verdict: () => runtime.once("a", 1, { decide: () => true, act() {} }),
      called: () => runtime.step("a", 1, 42),
      imported: () => import("./" + "absent.ts"),
    })[input]();"""
    flow = await stage.deploy("<Run #s { src = @step }>", {"steps.ts": source, "more.ts": "export {};"})
    wanted = {
        "text": "code-error: Error: just text",
        "object": "code-error: Error: { status: 500 }",
        "own": "code-error: Closed: today",
        "getter": "code-error: Error: What was thrown cannot be read",
        "exit": "code-error: Error: The code tried to end its process, with the status 3",
        "promise": "output-not-data: The result of step is not JSON data: there is a Promise",
        "option": "invalid-effect: createEntity has no option 'on_duplicate'. Give any of { body",
        "verdict": "invalid-effect: The decide gave no verdict",
        "called": "invalid-effect: The fn is of type number",
        "imported": 'code-error: TypeError: Module not found "flow/absent.ts"',
    }
    faults = {case: (await stage.end(await stage.engine.start(flow, case))).fault for case in wanted}
    assert {c: f"{f['code']}: {f['message']}"[: len(wanted[c])] for c, f in faults.items()} == wanted
    assert "Caused by: RangeError: the root" in faults["own"]["traceback"]
    absent = await stage.run("<Run #s { src = @absent }>", {"steps.ts": source, "more.ts": "export {};"})
    assert absent.fault["code"] == "code-not-found"


async def test_a_module_that_failed_to_load_is_tried_again(stage):
    source = 'if (!globalThis.tried) throw globalThis.tried = "not yet"; export const step = () => "loaded";'
    run = await stage.run("<Retry #r { maxAttempts = 2 } [ <Run #s { src = @step }> ]>", {"steps.ts": source})
    assert run.output == "loaded"
    broken = await stage.step("export const step = () => {\n  return 1 + ;\n};")
    assert "flow/steps.ts:2:" in broken.fault["message"] and str(stage.folder) not in broken.fault["message"]


async def test_the_hosts_module_and_its_python_objects_are_on_the_runtime(new_stage, tmp_path):
    host = """export default new (class {
      calls = [];
      ai = { effects: { runAgent: (text) => `${text}!` } };
      http(url) { return this.calls.push(url); }
      now() { return 42; }
    })();"""
    write(tmp_path, {"host.ts": host})
    roots = {"ai_global_root": tmp_path, "ai_workspace_root": tmp_path}
    stage = await new_stage(ts_host=tmp_path / "host.ts", ai_operations={"say": lambda *_: "said"}, **roots)
    stage.services |= {"region": "eu", "text": "a,b"}
    source = """export const step = async ({ http, now, calls, services, ai }) => [
      http("/a"), calls, now(), ai.effects.runAgent("go"),
      await ai.effects.invoke({ effectId: "e", operation: "say", input: 1, signal: AbortSignal.any([]) }),
      await services.region, await services.text.split(","),
      await services.text.__class__().catch((error) => error.code),
    ];"""
    run = await stage.step(source, root="AICtrlWorkflow")
    assert run.output == [1, ["/a"], 42, "go!", "said", "eu", ["a", "b"], "runtime-capability-unavailable"], (
        run.fault
    )


async def test_an_act_that_a_cancellation_overtakes_is_journaled(stage):
    source = """export const step = (runtime) => runtime.step("pay", 1, async () => {
      const aborted = new Promise((resolve) => runtime.abortSignal.onabort = resolve);
      runtime.callEffect("tell", "paying").catch(() => {});
      await aborted;
      return "paid";
    });"""
    run = await stage.engine.start(await stage.deploy("<Run #s { src = @step }>", {"steps.ts": source}))
    assert await stage.heard.get() == "paying"
    await stage.engine.cancel(run.id)
    assert (await stage.end(await stage.engine.rerun(run.id))).output == "paid"
    assert stage.heard.empty()


async def test_a_log_line_takes_any_fields(stage):
    source = 'export const step = (r) => r.log.info("Hello", { n: 1, event: "e", self: new Map([[1, 2]]) });'
    with capture_logs() as lines:
        run = await stage.step(source)
    told = {"event": "Hello", "n": 1, "event_": "e", "self_": "Map(1) { 1 => 2 }", "log_level": "info"}
    assert told | {"run": run.id, "path": "s"} in lines


async def test_the_printed_types_fit_the_runtime_and_catch_a_mistake(tmp_path):
    printed = (await Commands().text("types")).stdout
    wrong = (
        '// @ts-expect-error\nexport const f = (runtime: import("ctrlflow").Runtime) => runtime.call_effect;'
    )
    write(tmp_path, {"ctrlflow.d.ts": printed, "wrong.ts": wrong})
    shutil.copytree(Path(deno.__file__).with_name("host"), tmp_path / "host")
    shutil.copy(Path(__file__).parents[1] / "contract_steps.ts", tmp_path)
    write(
        tmp_path, {"all.ts": "".join(f'import "./{f}.ts";' for f in ("host/main", "contract_steps", "wrong"))}
    )
    command = [find_deno_bin(), "check", "--no-config", "--no-lock", "all.ts"]
    environment = os.environ | {
        "DENO_DIR": str(tmp_path / "cache"),
        "DENO_NO_UPDATE_CHECK": "1",
        "NO_COLOR": "1",
    }
    checked = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


async def test_lazy_imports_and_re_exports_work_too(stage):
    source = """
    import { plain, marked } from "./again.ts";
    export const step = async () => [plain, marked, ...(await Promise.all([
      import(/* lazy */ "./a.ts"), import(`./b`), import("./c.json",),
      import("./c.json", { with: { type: "json" } }),
    ])).map((module) => module.default)];"""
    again = """export { default as plain } from "./c.json";
    export { default as marked } from "./c.json" with { type: "json" };"""
    others = {"a.ts": "export default 1", "b.ts": "export default 2", "c.json": "3", "again.ts": again}
    run = await stage.step(source, others=others)
    assert run.output == [3, 3, 1, 2, 3, 3], run.fault


async def test_an_import_that_leads_nowhere_is_named(stage):
    run = await stage.step('import { x } from "./helpr"; export const step = () => x;')
    assert "./helpr was not found at deployment" in run.fault["message"]
    assert "data:" not in run.fault["message"] + run.fault["traceback"]


async def test_an_imported_module_that_failed_to_load_is_tried_again(stage):
    files = {
        "steps.ts": 'export { step } from "./lib/db.ts";',
        "lib/db.ts": """if ((globalThis.tries = (globalThis.tries ?? 0) + 1) < 2) throw "not yet";
        export const step = () => Deno.statSync(new URL("../steps.ts", import.meta.url)).isFile;""",
    }
    run = await stage.run("<Retry #r { maxAttempts = 2 } [ <Run #s { src = @step }> ]>", files)
    assert run.output is True, run.fault


@pytest.mark.parametrize(
    ("use", "output"),
    [
        ('Deno.readTextFileSync(new URL("./more.js", import.meta.url))', 'export { Fault } from "ctrlflow";'),
        ('(await import("./more" + ".js")).Fault.name', "Fault"),
    ],
)
async def test_an_included_script_is_data_unless_it_may_be_imported(stage, use, output):
    files = {
        "manifest.xnl": '<WorkCtrlFlow #t.F apiVersion="depa.flows/v1" version="1" { include = ["more.js"] }'
        ' [ <Run #s { src = "vfs://./s.ts#f" }> ]>',
        "s.ts": f"export const f = async () => {use};",
        "more.js": 'export { Fault } from "ctrlflow";',
    }
    write(stage.folder / "b", files)
    await stage.engine.deploy(stage.folder / "b")
    assert (await stage.end(await stage.engine.start("t.F"))).output == output


async def test_callbacks_take_no_thread(new_stage):
    stage = await new_stage(limits={"max_threads": 1})
    source = 'export const step = (r) => r.step("outer", 1, () => r.step("inner", 1, () => "done"));'
    assert (await stage.step(source)).output == "done"


async def test_a_log_line_that_cannot_be_written_harms_no_call(stage, capsys):
    def refuse(logger, level, line):
        if line["event"] == "Hello":
            raise TypeError("not that")
        return line

    source = 'export const step = (r) => { r.log.info("Hello"); return "done"; };'
    with capture_logs(processors=[refuse]):
        assert (await stage.step(source)).output == "done"
    assert capsys.readouterr().err.count("'Hello' could not be written") == 1
