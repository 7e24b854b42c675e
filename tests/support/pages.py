"""Runs a page of the manual as a reader would: `await follow("docs/python.md", tmp_path)`.

- A block that follows a line such as `steps.py`: is saved as that file.
- In a `console` block, each `$ command` runs in one shell, in a folder with a copy of examples/. It must
  exit with 0, or as a closing `# exit 3` says. One that ends in `&` runs until the page ends.
- The lines under a command must be among those that it prints, in that order. `...` stands for any text.
"""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.nats import until

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"(?:^`([\w/.-]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def environment(programs=Path(sys.executable).parent):
    """A reader's: the virtual environment is active, and nothing points at the developer's deployment."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("CTRLFLOW_", "SHOP_", "PYTHON"))}
    # Any free port, since 4222 may be in use.
    return kept | {"PATH": f"{programs}{os.pathsep}{kept['PATH']}", "CTRLFLOW_LISTEN": "127.0.0.1:0"}


async def follow(page, folder):
    """Returns the commands that it ran."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    ran = []
    with Shell(folder) as shell:
        for file, language, text in _BLOCK.findall((ROOT / page).read_text("utf-8")):
            if file:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text(text, "utf-8")
            elif language == "console":
                for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                    command, *lines = exchange.replace("\\\n", "").splitlines()
                    await shell.run(command, [line for line in lines if line.strip()])
                    ran.append(command)
            else:
                assert language not in ("python", "xnl"), f"Give this block a file name, and run it:\n{text}"
    return ran


class Shell:
    def __init__(self, folder):
        self._folder = folder
        self._count = 0

    def __enter__(self):
        self._bash = subprocess.Popen(
            ["bash"], cwd=self._folder, env=environment(), stdin=subprocess.PIPE, start_new_session=True
        )
        return self

    def __exit__(self, *_):
        started = psutil.Process(self._bash.pid).children(recursive=True)
        os.killpg(self._bash.pid, signal.SIGTERM)
        self._bash.communicate()
        for process in psutil.wait_procs(started, timeout=2)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    async def run(self, command, lines):
        self._count += 1
        output, status = (self._folder / f".{self._count}.{what}" for what in ("output", "status"))
        output.touch()
        status.touch()
        script = f"{{ {command}\n}} </dev/null >'{output}' 2>&1; echo $? >'{status}'\n"
        self._bash.stdin.write(script.encode())
        self._bash.stdin.flush()
        with suppress(asyncio.TimeoutError):
            await until(status.read_text)
            if command.endswith("&"):
                await until(lambda: not _first_unprinted(lines, output.read_text("utf-8")))
        printed = output.read_text("utf-8")
        expected = re.search(r"# exit (\d+)$", command)
        assert status.read_text().strip() == (expected[1] if expected else "0"), f"$ {command}\n{printed}"
        missing = _first_unprinted(lines, printed)
        assert not missing, f"$ {command}\ndid not print\n{missing}\nin\n{printed}"


def _first_unprinted(lines, printed):
    rest = (" ".join(line.split()) for line in printed.splitlines())
    for line in lines:
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if pattern != ".*" and not any(re.fullmatch(pattern, each) for each in rest):
            return line
    return None
