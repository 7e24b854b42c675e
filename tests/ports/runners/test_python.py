import asyncio
import inspect
import sys
import textwrap
import threading
import types

import pytest

from ctrlflow import Fault
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.python_source import imported_files
from ctrlflow.definitions.revision import Revision
from ctrlflow.ports.runners.python import PythonRunner

STEPS = "shop/steps.py"


@pytest.fixture
def runner(tmp_path):
    runner = PythonRunner(tmp_path / "cache", Limits(max_threads=4))
    yield runner
    runner.close()


@pytest.fixture
def probe(monkeypatch):
    """An installed module, through which a revision's code and a test can meet."""
    module = types.ModuleType("probe")
    module.log, module.started, module.release = [], threading.Event(), threading.Event()
    monkeypatch.setitem(sys.modules, "probe", module)
    yield module
    module.release.set()


def revision_of(files):
    sources = {key: textwrap.dedent(text).encode() for key, text in files.items()}
    return Revision(plan=None, entry="shop/manifest.xnl", bundle="shop", files=sources)


async def load(runner, files, file=STEPS, export="f"):
    revision = revision_of(files)
    return await runner.load(revision.content_hash(), revision, Code(file, export))


async def call(runner, files, file=STEPS, export="f"):
    return await (await load(runner, files, file, export))("runtime", "input", "config")


def frozen(files, file):
    """Only what the scan finds, as a deployment would keep."""
    sources, keys = revision_of(files).files, [file]
    for key in keys:
        keys += set(imported_files(key, sources[key], "shop", sources.__contains__)) - set(keys)
    return {key: files[key] for key in keys}


async def test_two_revisions_keep_their_own_modules_and_leak_nothing(runner):
    steps = """
        import pricing
        def f(*_):
            from lib import tax
            return pricing.RATE, tax.RATE
    """
    path, modules = list(sys.path), set(sys.modules)
    old, new = [
        await load(runner, {STEPS: steps, "shop/pricing.py": f"RATE = {n}", "lib/tax.py": f"RATE = {-n}"})
        for n in (1, 2)
    ]
    assert await asyncio.gather(new(0, 0, 0), old(0, 0, 0)) == [(2, -2), (1, -1)]
    assert sys.path == path
    assert not {"pricing", "lib", "tax", "shop", "steps"} & set(sys.modules)
    runner.close()
    assert not [name for name in set(sys.modules) - modules if name.startswith("_ctrlflow")]


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("from x import V", {"shop/x.py": "V = 1", "x.py": "V = 2"}),
        ("import x.y.z\nV = x.y.z.V", {"x/y/z.py": "V = 1"}),
        ("import x.y.z as z\nV = z.V", {"x/__init__.py": "", "x/y/z.py": "V = 1"}),
        ("from x import *\nV = y.V", {"x/__init__.py": "__all__ = ['y']", "x/y.py": "V = 1"}),
        ("from ..lib.x import V", {"lib/x.py": "from . import y\nV = y.V", "lib/y.py": "V = 1"}),
        ("from . import V", {"shop/__init__.py": "V = 1"}),
        (
            "from x.a import V",
            {"x/__init__.py": "", "x/a.py": "from b import V", "x/b.py": "", "b.py": "V = 1"},
        ),
        ("from shop import V", {"shop.py": "V = 1"}),
        ("from x import V", {"x.py": "V = 2", "x/__init__.py": "V = 1"}),
        ("from calendar import V", {"shop/calendar.py": "V = 1"}),
        ("from lark import V", {"shop/lark.py": "import lark\nV = len([lark.Lark])"}),
        ("import email.utils\nV = len(email.utils.quote('a'))", {"email/utils.py": "1 / 0"}),
        ("from ctrlflow import Fault\nV = 1", {"ctrlflow/__init__.py": "1 / 0"}),
        ("from a import V", {"a.py": "W = 1\nimport b\nV = b.W", "b.py": "import a\nW = a.W"}),
        ("from x.a import V", {"x/a.py": "from . import b\nV = 1", "x/b.py": "from . import a"}),
        ("from größe import V", {"größe.py": "\ufeffif True:\r\n\tV = 1\r\n"}),
        ("try:\n  from absent import V\nexcept ImportError:\n  V = 1", {}),
        # time.strptime imports the real _strptime from C, through the builtins of the module that calls it.
        ("import _strptime, time\nV = time.strptime('1', '%d').tm_mday", {"_strptime.py": ""}),
    ],
)
async def test_what_the_scan_freezes_is_what_the_code_imports(runner, source, files):
    files = {STEPS: f"{source}\ndef f(*_): return V", **files}
    assert await call(runner, frozen(files, STEPS)) == 1
    assert await call(runner, {**files, "unused.py": ""}) == 1


async def test_a_file_is_one_module_however_it_is_reached(runner, probe):
    files = {
        STEPS: """
            import importlib, pricing, shop.pricing
            from . import pricing as relative
            def f(*_):
                by_name = importlib.import_module(".pricing", __package__)
                return {pricing, shop.pricing, relative, by_name, __import__("pricing")}
        """,
        "shop/pricing.py": "import probe\nprobe.log.append('imported')\nasync def f(*_): ...",
    }
    (module,) = await call(runner, files)
    assert await load(runner, files, "shop/pricing.py") is module.f
    assert probe.log == ["imported"]


async def test_files_whose_names_could_collide_stay_apart(runner):
    keys = (
        "a.b.py a/b.py a%2Eb.py a.py c.py c/__init__.py __init__.py v1.2/订单.py flow-code/order.actions.py"
    )
    source = """
        import dataclasses, pickle, typing

        @dataclasses.dataclass
        class Order:
            next: "Order | None" = None

        def f(*_):
            assert typing.get_type_hints(Order) == {"next": Order | None}
            assert pickle.loads(pickle.dumps((Order(), f))) == (Order(), f)
            return __file__
    """
    files = dict.fromkeys(keys.split(), source)
    folder = revision_of(files).content_hash()
    for key in files:
        assert (await call(runner, files, key)).endswith(f"/{folder}/{key}")


async def test_code_reads_the_files_beside_it(runner):
    steps = """
        import importlib.resources, pathlib
        def f(*_):
            folders = pathlib.Path(__file__).parent, importlib.resources.files(__package__)
            return [(folder / "rates.json").read_text() for folder in folders]
    """
    assert await call(runner, {STEPS: steps, "shop/rates.json": "[7]"}) == ["[7]", "[7]"]


async def test_two_runners_in_one_process_are_independent(runner, tmp_path):
    files = {STEPS: "def f(*_):\n  import seen\n  seen.N += 1\n  return seen.N", "seen.py": "N = 0"}
    other = PythonRunner(tmp_path / "cache", Limits())
    assert [await call(each, files) for each in (runner, other)] == [1, 1]
    other.close()
    assert await call(runner, files) == 2


async def test_an_import_runs_once_off_the_loop_even_if_its_first_caller_gives_up(runner, probe):
    steps = """
        import probe
        probe.log.append("imported")
        probe.started.set()
        probe.release.wait()
        f = g = lambda *_: "done"
    """
    first, *rest = [asyncio.create_task(call(runner, {STEPS: steps}, export=name)) for name in "fg" * 50]
    await asyncio.to_thread(probe.started.wait)
    first.cancel()
    assert await call(runner, {STEPS: "def f(*_): return 'meanwhile'"}) == "meanwhile"
    probe.release.set()
    assert await asyncio.gather(*rest) == ["done"] * 99
    assert probe.log == ["imported"]


async def test_a_cycle_entered_from_both_ends_at_once(runner, probe):
    probe.both = threading.Barrier(2)
    source = "import probe\nprobe.both.wait()\nimport {0}\nN = '{1}'\ndef f(*_): return {0}.N"
    files = {"a.py": source.format("b", "a"), "b.py": source.format("a", "b")}
    assert await asyncio.gather(call(runner, files, "a.py"), call(runner, files, "b.py")) == ["b", "a"]


async def test_no_function_of_a_cycle_is_handed_out_until_all_of_it_has_run(runner, probe):
    files = {
        "a.py": "import probe, b\nprobe.started.set()\nprobe.release.wait()\nN = 'a'\ndef f(*_): pass",
        "b.py": "import a\ndef f(*_): return a.N",
        "c.py": "import b\nf = b.f",
        "apart.py": "def f(*_): return 'apart'",
    }
    calls = [asyncio.create_task(call(runner, files, "a.py"))]
    await asyncio.to_thread(probe.started.wait)
    calls += [asyncio.create_task(call(runner, files, file)) for file in ("b.py", "c.py")]
    for _ in range(50):
        assert await call(runner, files, "apart.py") == "apart"
    probe.release.set()
    assert await asyncio.gather(*calls) == [None, "a", "a"]


async def test_a_failed_import_fails_all_who_wait_and_is_tried_again(runner, probe):
    files = {STEPS: "import probe\nprobe.log.append(1)\nV = probe.setting\ndef f(*_): return V"}
    errors = await asyncio.gather(*(call(runner, files) for _ in range(5)), return_exceptions=True)
    assert [type(error) for error in errors] == [AttributeError] * 5
    probe.setting = "there"
    assert await call(runner, files) == "there"
    assert len(probe.log) == 2


async def test_an_import_that_exits_is_an_ordinary_failure(runner):
    with pytest.raises(RuntimeError, match=r"SystemExit\(2\)"):
        await load(runner, {STEPS: "raise SystemExit(2)"})


async def test_closing_fails_a_load_that_waits(runner, probe):
    waiting = asyncio.create_task(
        load(runner, {STEPS: "import probe; probe.started.set(); probe.release.wait()"})
    )
    await asyncio.to_thread(probe.started.wait)
    runner.close()
    with pytest.raises(RuntimeError, match="interrupted"):
        await waiting


@pytest.mark.parametrize(
    ("file", "export", "message"),
    [
        ("shop/gone.py", "f", "has no file shop/gone.py"),
        ("shop/steps.ts", "f", "is not Python"),
        (STEPS, "reserv", "has no reserv. Did you mean reserve?"),
        (STEPS, "RATE", "is of type int"),
    ],
)
async def test_code_that_is_not_there(runner, file, export, message):
    with pytest.raises(Fault) as raised:
        await load(runner, {STEPS: "RATE = 1\ndef reserve(): ...", "shop/steps.ts": ""}, file, export)
    assert (raised.value.code, raised.value.retryable) == ("code-not-found", False)
    assert message in raised.value.message


CALLABLES = """
    import functools, threading

    def plain(*arguments): return arguments[-3:], threading.current_thread()
    async def coroutine(*arguments): return plain(*arguments)
    class Plain:
        def __call__(self, *arguments): return plain(*arguments)
    class Async:
        async def __call__(self, *arguments): return plain(*arguments)

    plain_object, async_object = Plain(), Async()
    plain_partial, async_partial = functools.partial(plain, 0), functools.partial(coroutine, 0)
    decorated = functools.wraps(coroutine)(lambda *arguments: coroutine(*arguments))
"""


@pytest.mark.parametrize(
    "export",
    ["plain", "plain_object", "plain_partial", "coroutine", "async_object", "async_partial", "decorated"],
)
async def test_plain_code_runs_on_a_thread_and_async_code_on_the_loop(runner, export):
    arguments, thread = await call(runner, {STEPS: CALLABLES}, export=export)
    assert arguments == ("runtime", "input", "config")
    assert (thread is not threading.current_thread()) == export.startswith("plain")


async def test_an_async_def_has_no_wrapper(runner):
    function = await load(runner, {STEPS: CALLABLES}, export="coroutine")
    assert function is inspect.getmodule(function).coroutine


async def test_async_code_loads_while_steps_fill_every_thread(runner, probe):
    hang = await load(runner, {STEPS: "import probe\ndef f(*_): return probe.release.wait()"})
    hung = asyncio.gather(*(hang(0, 0, 0) for _ in range(8)))
    assert await call(runner, {STEPS: "async def f(*_): return 'served'"}) == "served"
    probe.release.set()
    assert await hung == [True] * 8


async def described(runner, files):
    with pytest.raises(Exception) as raised:
        await call(runner, files)
    lines = runner.describe(raised.value).splitlines()
    places = [line.strip(" |") for line in lines if 'File "' in line and __file__ not in line]
    return places, "\n".join(lines)


async def test_a_traceback_shows_the_users_frames_under_their_own_names(runner):
    steps = """\
        class Declined(Exception): ...
        def f(*_):
            try:
                import pricing
            except Exception as error:
                raise Declined("no") from ExceptionGroup("all", [error])
    """
    places, text = await described(runner, {STEPS: steps, "shop/pricing.py": "RATE = 1 / 0"})
    assert places == [
        'File "shop/steps.py", line 4, in f',
        'File "shop/pricing.py", line 1, in <module>',
        'File "shop/steps.py", line 6, in f',
    ]
    assert "RATE = 1 / 0" in text
    assert text.endswith("\nshop.steps.Declined: no")


async def test_a_syntax_error_names_the_users_file(runner):
    places, text = await described(runner, {STEPS: "\ndef f(:"})
    assert places == ['File "shop/steps.py", line 2']
    assert "SyntaxError" in text
