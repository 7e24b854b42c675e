"""Reviews a tag of a local git repository, and publishes it to a folder."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import quote

from ctrlflow import Fault

KEY_FILE = re.compile(r"(^|/)(\.env|id_rsa|id_ed25519)$|\.(pem|key)$")


def git(repository, *words):
    done = subprocess.run(["git", "-C", repository, *words], capture_output=True)
    if done.returncode:
        raise Fault(
            "git-failed", f"git {words[0]} in {repository}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def commit_of(repository, tag):
    git(repository, "show-ref", "--verify", f"refs/tags/{tag}")  # takes no v1~2 for a name
    return git(repository, "rev-parse", f"refs/tags/{tag}^{{commit}}").decode().strip()


def check_out(repository, commit, folder):
    zipfile.ZipFile(io.BytesIO(git(repository, "archive", "--format=zip", commit))).extractall(folder)


def examine(runtime, work, config):
    """What has changed since the tag before."""
    repository = runtime.resource("repo")["path"]
    commit = commit_of(repository, work["input"]["tag"])
    earlier = git(repository, "tag", "--merged", commit, "--no-contains", commit).decode().split()
    if earlier:
        own = [f"--exclude={tag}" for tag in git(repository, "tag", "--points-at", commit).decode().split()]
        base = git(repository, "describe", "--tags", "--abbrev=0", *own, commit).decode().strip()
        listed = git(repository, "diff", "--name-only", "-z", "--diff-filter=d", f"refs/tags/{base}", commit)
    else:
        base, listed = None, git(repository, "ls-tree", "-r", "--name-only", "-z", commit)
    files = listed.decode(errors="replace").split("\0")[:-1]
    findings = [f"{file} looks like a key." for file in files if KEY_FILE.search(file)][:10]
    return {"commit": commit, "base": base, "changed": len(files), "findings": findings}


def run_tests(runtime, review, config):
    """This runs the repository's code, with the worker's rights."""
    with tempfile.TemporaryDirectory() as folder:
        check_out(runtime.resource("repo")["path"], review["commit"], folder)
        command = [sys.executable, "-m", "unittest"]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=config["seconds"])
    report = done.stderr.decode(errors="replace")
    ran = int([0, *re.findall(r"^Ran (\d+) test", report, re.MULTILINE)][-1])
    failed = [f"{name} fails." for name in re.findall(r"^(?:FAIL|ERROR): (\S+)", report, re.MULTILINE)][:10]
    if not failed and (done.returncode or not ran):
        failed = ["Its tests did not run to their end." if ran else "No test ran."]
    return review | {"tests": ran, "findings": review["findings"] + failed}


async def conclude(runtime, review, config):
    since = f" since {review['base']}" if review["base"] else ""
    summary = f"Files changed{since}: {review['changed']}. Tests run: {review['tests']}."
    notes = " ".join([*review["findings"], summary, f"Reviewed commit {review['commit']}."])
    return {"verdict": "fail" if review["findings"] else "pass", "notes": notes}


def pin(runtime, work, config):
    """A tag can be moved, so the Approval is asked for a commit, which must be the one that was reviewed."""
    repository, tag = runtime.resource("repo")["path"], work["input"]["tag"]
    commit = commit_of(repository, tag)
    reviewed = re.search(r"Reviewed commit (\w+)\.$", work["results"]["review"].get("notes") or "")
    if reviewed and reviewed[1] != commit:
        raise Fault("tag-moved", f"{tag} has been moved since its review. Release it under a new tag.")
    return {"repository": repository, "tag": tag, "commit": commit}


def publish(runtime, release, config):
    """Safe to repeat: the release appears whole or not at all, under a name that holds its commit."""
    folder = Path(runtime.resource("self")["folder"]).resolve()
    target = folder / f"{quote(release['tag'], safe='')}-{release['commit'][:12]}"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=f".{target.name}-") as staging:
            check_out(release["repository"], release["commit"], Path(staging, "release"))
            Path(staging, "release").rename(target)
    for left in folder.glob(f".{target.name}-*"):  # by a worker that was killed meanwhile
        shutil.rmtree(left, ignore_errors=True)
    return {"url": target.as_uri()}
