"""The `ctrlflow` command: its table of commands, and how every one of them ends."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.cli.command import FINE, INTERRUPTED, PIPE_CLOSED, REFUSED, WRONG_USAGE, WrongUsage
from ctrlflow.ops.cli.output import Output, OutputClosed
from ctrlflow.ops.cli.parser import Answered, Table, parse

# The words to type: where the command is, within this package, and what it does.
COMMANDS: Table = {
    "check": ("check:check", "Find the problems in definitions, running no code"),
    "fmt": ("fmt:fmt", "Lay XNL files out in one style, keeping their comments"),
    "graph": ("graph:graph", "Draw a flow or another definition, as Mermaid"),
    "types": ("types:types", "Print the type declarations for steps in TypeScript"),
    "run": ("run:run", "Deploy a flow, start it and show its progress"),
    "serve": ("serve:serve", "Deploy flows and serve them with workers, until stopped"),
    "worker": ("worker:worker", "Be one worker process, until stopped"),
    "workers": ("workers:workers", "Show who owns which partitions, and how far behind each is"),
    "deploy": ("deploy:deploy", "Check and freeze definitions, and make them live"),
    "start": ("sending:start", "Start a run of a deployed flow"),
    "rerun": ("run:rerun", "Run a run's flow again in its scope, so that its effects are not repeated"),
    "signal": ("sending:signal", "Answer a run's wait, now or when it opens"),
    "correlate": ("sending:correlate", "Answer whichever wait claims a kind and key, now or when one does"),
    "cancel": ("sending:cancel", "Cancel a run and its children"),
    "status": ("reading:status", "Show a run as it is now"),
    "result": ("reading:result", "Wait for a run to end, and show it"),
    "history": ("reading:history", "Show a run's events so far"),
    "record": ("reading:record", "Show each of a run's nodes, and its AI calls"),
    "list": ("reading:list_runs", "List runs, newest first"),
    "watch": ("reading:watch", "Follow one run's events to its end, or all events from now on"),
    "task list": ("tasks:list_tasks", "List the tasks that await a decision, a person's inbox, or a run's"),
    "task complete": ("tasks:complete", "Approve a task"),
    "task refuse": ("tasks:refuse", "Say no to a task"),
    "task forward": ("tasks:forward", "Pass a task's matter on, for the flow to take elsewhere"),
    "task delegate": ("tasks:delegate", "Let someone else decide a task"),
    "task reactivate": ("tasks:reactivate", "Take a delegated task back"),
    "task abandon": ("tasks:abandon", "Close a task with no decision"),
    "task reassign": ("tasks:reassign", "Give a task another owner"),
    "task history": ("tasks:history", "Show who did what to a run's tasks"),
    "group add": ("groups:add", "Add people to a group"),
    "group remove": ("groups:remove", "Remove people from a group"),
    "group list": ("groups:list_members", "List groups' members"),
    "fact publish": ("facts:publish", "Publish a Fact, for Automations to react to"),
    "automation list": ("automations:list_automations", "List the deployed Automations"),
    "automation pause": ("automations:pause", "Stop one from firing"),
    "automation resume": ("automations:resume", "Let it fire again"),
    "automation remove": ("automations:remove", "Take one out of service, keeping its firings"),
    "automation firings": ("automations:firings", "List what one has made of each Fact or tick"),
    "automation retry": ("automations:retry", "Try failed or missed firings again"),
    "automation backtest": ("automations:backtest", "Show what one would fire, or why a Fact did not fire"),
    "entity list": ("entities:list_entities", "List the entities that flows have made"),
    "entity show": ("entities:show", "Show one"),
    "entity edit": ("entities:edit", "Change its fields or its body"),
    "notification list": ("notifications:list_notifications", "List notifications, newest first"),
    "notification show": ("notifications:show", "Show one"),
    "delivery list": ("notifications:list_deliveries", "List deliveries to outside channels"),
    "delivery settle": ("notifications:settle", "Decide on one that is unknown or has failed"),
    "collection list": ("collections:list_collections", "List the collections"),
    "collection documents": ("collections:documents", "List or search one's documents"),
    "collection show": ("collections:show", "Show a document"),
    "inbox": ("inbox:inbox", "List a person's tasks, work, Approvals and Attentions"),
    "issue create": ("issues:create", "Create an Issue of a Workflow"),
    "issue list": ("issues:list_issues", "List a Project's Issues, newest first"),
    "issue show": ("issues:show", "Show one, with its timeline"),
    "issue why": ("issues:why", "Tell what it waits for, and the command that would move it"),
    "issue assign": ("issues:assign", "Give a slot to a person, a group or an Agent"),
    "issue bind": ("issues:bind", "Choose the Resource for a requirement"),
    "issue depend": ("issues:depend", "Let it wait for another, or no longer"),
    "issue submit": ("issues:submit", "Give the result of your turn"),
    "issue cancel": ("issues:cancel", "End it, with its run and its Approvals"),
    "approval list": ("inbox:list_approvals", "List the actions that wait for a person"),
    "approval approve": ("inbox:approve", "Allow one"),
    "approval reject": ("inbox:reject", "Forbid one"),
    "attention list": ("inbox:list_attentions", "List why Issues cannot go on"),
    "attention acknowledge": ("inbox:acknowledge", "Say that you have seen one"),
    "attention resolve": ("inbox:resolve", "Let its Issue go on"),
    "resource set": ("resources:set_resource", "Add a Resource to a Project, or replace it"),
    "resource remove": ("resources:remove", "Remove one"),
    "resource list": ("resources:list_resources", "List them"),
    "project create": ("projects:create", "Create a Project"),
    "project list": ("projects:list_projects", "List the Projects"),
    "project show": ("projects:show", "Show one's members, definitions and packs"),
    "project grant": ("projects:grant", "Give a person or a group a role"),
    "project revoke": ("projects:revoke", "Take their role away"),
    "project capacity": ("projects:capacity", "Set how many attempts an Agent makes at once"),
    "project drop": ("projects:drop", "Take a Workflow, an Agent or a ResourceType out of use"),
    "pack build": ("packs:build", "Freeze a DomainPack into one file"),
    "pack import": ("packs:import_pack", "Check a pack's hash, and make it available"),
    "pack list": ("packs:list_packs", "List those that are"),
    "pack adopt": ("packs:adopt", "Let a Project use one"),
    "limit set": ("limits:set_limit", "Set a rate and a concurrency that steps of all runs share"),
    "limit list": ("limits:list_limits", "List those limits, with their slots in use and their queues"),
    "dead-letter list": ("dead_letters:list_letters", "List the messages that could not be used"),
    "dead-letter resend": ("dead_letters:resend", "Send a dead letter again"),
    "store copy": ("store:copy", "Copy a stopped deployment's store, or a backup, into an empty store"),
    "store backup": ("store:backup", "Write the store to a new file, while workers run"),
    "store rebuild": ("store:rebuild", "Make inboxes and the other lists again from the Facts"),
    "doctor": ("doctor:doctor", "Check the set-up, and find runs that nothing will ever wake"),
}


class _Forgiving(io.FileIO):
    """A step must not fail because nobody reads what it prints any more."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def main() -> None:
    """Keeps stdout for the answer: whatever steps, their libraries or their children print goes to stderr."""
    stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_Forgiving(2, "w", closefd=False)), "utf-8", "backslashreplace", line_buffering=True
    )
    gc.disable()  # until an event loop starts: imports make little garbage, and collecting slows `check`
    status = execute(sys.argv[1:], stdout, sys.stderr)
    with suppress(OSError):
        stdout.close()
    if not gc.isenabled():
        gc.freeze()  # no step has run, so the collection at exit has nothing to close
    sys.exit(status)


def execute(arguments: Sequence[str], stdout: TextIO, stderr: TextIO) -> int:
    """Returns the exit code."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    out = Output(stdout, stderr, json="--json" in options or os.environ.get("CTRLFLOW_JSON") in ("1", "true"))
    try:
        return _perform(arguments, out)
    except OutputClosed as closed:
        if isinstance(closed.__cause__, BrokenPipeError):
            return PIPE_CLOSED
        out.note(f"ctrlflow: Cannot write the answer: {closed.__cause__}")
        return REFUSED


def _perform(arguments: Sequence[str], out: Output) -> int:
    try:
        command, given = parse(arguments, COMMANDS)
        return command.perform(given, out)
    except Answered as answered:
        out.answer(answered.document, answered.text)
        return FINE
    except CtrlflowError as error:
        out.error(error)
        return WRONG_USAGE if isinstance(error, WrongUsage) or error.code == "invalid-setting" else REFUSED
    except KeyboardInterrupt:
        out.error(CtrlflowError("interrupted", "Stopped before the end. What was committed is kept."))
        return INTERRUPTED
    except OutputClosed:
        raise
    except Exception as error:
        out.note(traceback.format_exc())
        out.error(CtrlflowError("internal-error", f"{error!r}. Please report it, with the traceback."))
        return REFUSED
