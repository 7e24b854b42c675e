"""A binding as an actor: each occurrence becomes a firing, whose effect is frozen in the same commit."""

from msgspec.structs import replace

from ctrlflow.actors.automation.chains import why_stopped
from ctrlflow.actors.automation.dossier import Deployed, Dossier, seen_key
from ctrlflow.actors.automation.state import Header
from ctrlflow.actors.automation.ticks import next_due
from ctrlflow.actors.host.actor import Reaction
from ctrlflow.actors.host.passive import PassiveActor
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.firings import Verdict, cause_of, judge, own_firing_id, shown_effect, tick
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import (
    NULL,
    Cause,
    Effect,
    Firing,
    Message,
    Misfire,
    Occurred,
    Origin,
    Rebind,
    Refire,
    RunEnded,
    SetPaused,
    Start,
    Tick,
)
from ctrlflow.definitions.projects import project_of
from ctrlflow.definitions.values import Value, encode
from ctrlflow.ports.store import NO_FAMILY, Summary


def automation_not_found(name: str) -> CtrlflowError:
    message = f"No Automation {name!r} is deployed. `ctrlflow automation list` shows those that are."
    return CtrlflowError("automation-not-found", message)


class BindingActor(PassiveActor):
    def __init__(self, name: str, header: Header, dossier: Dossier, limits: Limits) -> None:
        super().__init__()
        self.header = header
        self._name = name
        self._project = project_of(name)
        self._dossier = dossier
        self._limits = limits
        self._unreadable = False  # and so it sets no alarm, which would only ring again

    def receive(self, message: Message, now: int) -> None:
        body, deployed = message.body, self._dossier.deployed.get(self._name)
        judged = self._dossier.verdicts.get(message.id)
        self._unreadable = isinstance(deployed, Exception)
        if isinstance(deployed, Exception) or isinstance(judged, Exception):
            cause = deployed if isinstance(deployed, Exception) else judged
            text = f"{self._name}, or this message to it, is damaged ({cause!r}). Deploy it again."
            raise CtrlflowError("automation-unreadable", text)
        if not deployed and isinstance(body, SetPaused | Refire):
            raise automation_not_found(self._name)
        if isinstance(body, Rebind):
            self._on_rebind(deployed, body, message)
        else:
            self._follow(deployed, message)
        match body:
            case Occurred() if deployed and judged:
                self._on_fact(deployed, *judged, message, now)
            case Refire() if deployed and judged:
                self._on_refire(deployed, body, judged[1], now)
            case Tick() if deployed:
                self._on_tick(deployed, body.reached, now)
            case SetPaused():
                self._on_set_paused(body.paused, message, now)
            case Misfire():
                self._on_misfire(body, message.origin)
            case RunEnded(run) if self.header.running and self.header.running[0] == run:
                self.header.running = None

    def summary(self) -> Summary:
        header = self.header
        status = "removed" if header.revision is None else "paused" if header.paused else "active"
        return Summary(status, NO_FAMILY, False, self._next_tick)

    def _on_rebind(self, deployed: Deployed | None, rebind: Rebind, message: Message) -> None:
        """It may have waited for a worker until after a later deploy, whose own message is behind it."""
        if rebind.removed or not deployed:
            self._follow(None, message)
        elif rebind.times == deployed.automation.times:
            self._follow(deployed, message)
        else:
            self._drop_ticks(deployed, message.at)

    def _follow(self, deployed: Deployed | None, message: Message) -> None:
        """Take up what is deployed now, whichever message is the first to find it changed."""
        header, revision = self.header, deployed.revision if deployed else None
        schedule = deployed.automation.schedule if deployed else None
        if (times := schedule.times if schedule else None) != header.times:
            self._drop_ticks(deployed, message.at)
            header.times, header.next_tick = times, schedule.after(message.at) if schedule else None
        if revision == header.revision:
            return
        header.revision = revision
        if not (schedule and schedule.overlap == "skip"):
            header.running = None
        header.paused &= bool(deployed)
        self._announce("deployed" if deployed else "removed", message)

    def _on_set_paused(self, paused: bool, message: Message, now: int) -> None:
        header = self.header
        if paused != header.paused:
            header.paused, header.resumed_at = paused, now
            self._announce("paused" if paused else "resumed", message)

    def _on_fact(
        self, deployed: Deployed, cause: Cause, verdict: Verdict, message: Message, now: int
    ) -> None:
        firing, origin = Firing(self._name, verdict.firing, deployed.revision, cause), message.origin
        if seen_key(self._name, firing.id) in self._dossier.seen:
            return
        if verdict.status == "skipped":
            self._record("skipped", replace(firing, attempt=0), origin, verdict.code, verdict.message)
            return
        # Even with no effect: others may listen to its failures and misses, and so keep the chain going.
        stopped = why_stopped(origin, self.header.chains, self._limits)
        if self.header.paused:
            self.header.missed += 1
            # By the Fact's own id, so that no other with its dedupe key takes its place.
            firing = replace(firing, id=own_firing_id(self._name, cause), attempt=0)
            reaction = self._record("missed", firing, origin, "paused", "The Automation was paused.")
        elif verdict.order and stopped:
            effect = (verdict.order.to, verdict.order.body)
            reaction = self._use(
                firing, self._record("failed", firing, origin, "chain-too-long", stopped, effect)
            )
        else:
            reaction = self._use(firing, self._fire(firing, verdict, origin, now))
        reaction.at = message.at
        reaction.unheard |= bool(stopped)

    def _on_refire(self, deployed: Deployed, refire: Refire, verdict: Verdict, now: int) -> None:
        """It comes from an operator, and so begins a new chain."""
        firing, origin = refire.firing, Origin()
        if seen_key(self._name, firing.id, firing.attempt) in self._dossier.seen:
            return
        if firing.attempt == 1:
            self.header.missed = max(self.header.missed - 1, 0)
        if refire.fact != NULL:
            firing = replace(firing, revision=deployed.revision)
        schedule, starts = (
            deployed.automation.schedule,
            verdict.order and isinstance(verdict.order.body, Start),
        )
        if starts and schedule and schedule.overlap == "skip" and not self.header.running:
            firing = replace(firing, watched=True)
        if verdict.status == "skipped":
            self._use(firing, self._record("skipped", firing, origin, verdict.code, verdict.message))
        elif verdict.firing == firing.id:
            self._use(firing, self._fire(firing, verdict, origin, now))
        else:  # it has another dedupe key by now
            repeats = seen_key(self._name, verdict.firing) in self._dossier.seen
            reason = f"It {'repeats' if repeats else 'was tried again as'} the firing {verdict.firing}."
            record = self._record("skipped", firing, origin, "superseded", reason, successor=verdict.firing)
            self._use(firing, record)
            if not repeats:
                firing = replace(firing, id=verdict.firing, attempt=1)
                self._use(firing, self._fire(firing, verdict, origin, now))

    def _on_tick(self, deployed: Deployed, reached: int, now: int) -> None:
        """Ticks need no dedupe keys, since `next_tick` moves on in their commit."""
        header, schedule = self.header, deployed.automation.schedule
        while schedule and (first := self._next_tick) is not None and first <= reached and self.turn.fuel > 0:
            self.turn.fuel -= 1
            if schedule.catch_up == "all" and not header.running and first > header.owed_until:
                header.owed_until = reached
            passed_over, at, header.next_tick = next_due(schedule, first, reached, header.resumed_at)
            if passed_over:
                self._pass_over(deployed, *passed_over, f'catchUp is "{schedule.catch_up}"')
            if at is not None:
                self._on_time(deployed, at, schedule.overlap == "skip", now)

    @property
    def _next_tick(self) -> int | None:
        """Ticks that are made up for wait for each other's runs, which they would not have overlapped."""
        header, tick = self.header, self.header.next_tick
        waits = header.running and tick is not None and tick <= header.owed_until
        return None if header.paused or header.revision is None or waits or self._unreadable else tick

    def _on_time(self, deployed: Deployed, at: int, alone: bool, now: int) -> None:
        automation, firing = deployed.automation, self._firing_at(deployed, at)
        verdict = judge(automation, tick(automation, at), self._limits)
        if verdict.status == "skipped":
            self._record("skipped", firing, Origin(), verdict.code, verdict.message)
        elif self.header.running:
            reason = f"The run {self.header.running[0]!r} of an earlier tick had not ended."
            self._record("skipped", firing, Origin(), "overlap", reason)
        else:
            self._fire(replace(firing, attempt=1, watched=alone), verdict, Origin(), now)

    def _pass_over(self, deployed: Deployed, first: int, until: int, why: str) -> None:
        reason = f"The ticks from {timestamp(first)} to {timestamp(until)} were missed, and {why}."
        self._record("skipped", self._firing_at(deployed, first), Origin(), "catch-up", reason)

    def _drop_ticks(self, deployed: Deployed | None, at: int) -> None:
        if deployed and (first := self.header.next_tick) is not None and first <= at:
            self._pass_over(deployed, first, at, "then the schedule was changed")
        self.header.times = self.header.next_tick = None

    def _on_misfire(self, misfire: Misfire, origin: Origin) -> None:
        if self.header.running and self.header.running[1].id == misfire.firing.id:
            self.header.running = None
        effect, before = (misfire.to, misfire.effect), replace(origin, depth=origin.depth - 1)
        self._record("failed", misfire.firing, before, misfire.code, misfire.message, effect)

    def _firing_at(self, deployed: Deployed, at: int) -> Firing:
        cause = cause_of(tick(deployed.automation, at))
        return Firing(self._name, own_firing_id(self._name, cause), deployed.revision, cause, attempt=0)

    def _fire(self, firing: Firing, verdict: Verdict, origin: Origin, now: int) -> Reaction:
        if not verdict.order:
            return self._record("failed", firing, origin, verdict.code, verdict.message)
        kind, to, body = verdict.order
        reaction = self._record("fired", firing, origin, effect=(to, body))
        reaction.message, reaction.firing, self.header.last_fired_at = (kind, to, body), firing, now
        if firing.watched:
            self.header.running = (to, firing)
        return reaction

    def _use(self, firing: Firing, reaction: Reaction) -> Reaction:
        """No message makes this attempt again."""
        reaction.seen = seen_key(self._name, firing.id, firing.attempt)
        self._dossier.seen.add(reaction.seen)
        return reaction

    def _record(
        self,
        status: str,
        firing: Firing,
        origin: Origin,
        code: str | None = None,
        message: str | None = None,
        effect: tuple[str, Effect] | None = None,
        successor: str | None = None,
    ) -> Reaction:
        """`origin` is its cause's."""
        data = {
            "binding": self._name,
            "firing": firing.id,
            "status": status,
            "attempt": firing.attempt,
            "revision": firing.revision,
            "cause": firing.cause,
            "code": code,
            "message": message,
            "successor": successor,
            **self.turn.show("effect", Value(encode(effect and shown_effect(*effect)))),
        }
        after = Origin(
            origin.depth + 1, origin.traceparent, self._project, origin.principal, origin.chain or firing.id
        )
        unheard = status == "skipped" or origin.depth >= self._limits.max_causal_depth
        self.turn.reactions.append(reaction := Reaction(after, firing.cause.id, (status, data), unheard))
        return reaction

    def _announce(self, what: str, message: Message) -> None:
        data = {"binding": self._name, "revision": self.header.revision}
        self.turn.reactions.append(Reaction(Origin(project=self._project), message.id, (what, data)))
