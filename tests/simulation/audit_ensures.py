"""Every Ensure that was entered and did not finish ran one handler, the right one, to its end and in turn."""

from ctrlflow.definitions.faults import MOST_HANDLER_FAULTS
from tests.simulation.diary import ENDINGS

_ROUNDING_S = 0.002  # the engine counts whole milliseconds


def audit_ensures(ledger, run, expected, cancels):
    """`cancels` has the `force` of each cancellation that the broker took."""
    audit = _Audit(ledger, run, expected, cancels)
    for ensure in reversed(expected.ensures):  # inner ones first
        if not ensure.at.instant or ledger.diary.is_undisturbed(ensure.at.instant):
            yield from audit.check(ensure)
    yield from audit.handler_faults()


class _Audit:
    def __init__(self, ledger, run, expected, cancels):
        self.ledger, self.diary, self.run, self.expected = ledger, ledger.diary, run, expected
        self.ending = ledger.endings[run]
        self.cancelled, self.forced = False in cancels, True in cancels
        self.ran = set()

    def check(self, ensure):
        address = ensure.at.address
        ran = self.diary.handlers_begun(ensure)
        allowed = self._allowed(ensure)
        if len(ran) > 1:
            yield "handler-twice", f"{address} ran both of its handlers"
        elif not ran and None not in allowed:
            yield "handler-skipped", f"{address} was entered, did not finish, and owes one of {allowed}"
        elif ran and ran[0] not in allowed:
            yield "handler-wrong", f"{address} ran its handler for {ran[0]}, not one of {allowed}"
        elif ran:
            self.ran.add((address, ran[0]))
            self.ledger.covered.update(self._ways(ensure, ran[0]))
            yield from self._after_its_body(ensure, ensure.handlers[ran[0]])
            yield from self._before_all_else(ensure, ensure.handlers[ran[0]])
        elif self._was_entered(ensure):
            if ensure.left_alone == "finishes" and self._is_proved(ensure):
                self.ledger.covered["finished"] += 1
            elif self.forced and ensure.left_alone == "waits" and "cancel" in ensure.handlers:
                self.ledger.covered["force skips"] += 1

    def _allowed(self, ensure):
        """The handlers of which it must have run one, with None for none."""
        proved, ends = self._is_proved(ensure), set()
        if ensure.left_alone != "waits" and (proved or not ensure.proof):
            ends.add("fault" if ensure.left_alone == "faults" else None)
        if not proved and (ensure.cancelled_by or (self.cancelled and not ensure.at.shield)):
            ends.add("cancel")
        if self.forced or not self._was_entered(ensure):
            ends.add(None)
        return {end if end in ensure.handlers else None for end in ends}

    def _was_entered(self, ensure):
        return any(map(ensure.holds, (*self.diary.executions, *self.diary.events)))

    def _is_proved(self, ensure):
        return bool(ensure.proof) and self.diary.done(self.expected.calls[ensure.proof]) is not None

    def _after_its_body(self, ensure, handler):
        start = self.diary.first_begun(handler.calls[0])
        for step in self.diary.under(f"{ensure.at.address}/"):
            if not ensure.holds(step.address) or step.given_up <= max(start, step.began):
                continue
            if step.ended <= start:
                self.ledger.covered["a slow stop is awaited"] += step.told + 0.2 < step.ended
            elif step.told + self._grace_s(step) - _ROUNDING_S <= start:
                self.ledger.covered["a grace runs out"] += 1
            else:
                times = f"began at {step.began}, was told to stop at {step.told} and ended at {step.ended}"
                yield "handler-early", f"{handler.calls[0]} began at {start}; {step.address} {times}"
        for address, events in self.diary.events.items():
            if events[-1].what in ENDINGS and events[-1].at > start and ensure.holds(address):
                yield "handler-early", f"{handler.calls[0]} began before the child run {address} ended"

    def _grace_s(self, step):
        """In a handler, the language does not say whether the nearest Ensure is the handler's own."""
        ensure = self.expected.calls[step.address].at.ensure
        graces = [ensure.grace_ms]
        while not ensure.holds(step.address):
            ensure = ensure.at.ensure
            graces.append(ensure.grace_ms)
        return min(graces) / 1000

    def _before_all_else(self, ensure, handler):
        """Outer handlers, and whatever comes after the statement that cancelled it."""
        calls, address = self.expected.calls, ensure.at.address
        times = [self.diary.done(calls[call]) for call in handler.sure]
        if None in times:
            if not self.forced:
                yield "handler-cut-off", f"{handler.sure[times.index(None)]} has no result"
            self.ledger.covered["force cuts off"] += 1
            return
        order = list(calls)
        for later in order[order.index(handler.calls[-1]) + 1 :]:
            began = self.diary.first_begun(later)
            if began is not None and began < max(times) and not calls[later].at.is_beside(ensure.at):
                yield "handler-order", f"{later} began before the handler of {address} had ended"
        if self.ending.at < max(times) and not self.forced:
            yield "handler-order", f"{self.run} ended before the handler of {address}"

    def handler_faults(self):
        listed = list(_handler_faults_in(self.ending.data.get("fault") or self.ending.data))
        faults = {
            (ensure.at.address, on): (handler.fault["code"], handler.fault["path"])
            for ensure in self.expected.ensures
            for on, handler in ensure.handlers.items()
            if handler.fault
        }
        if invented := set(listed) - set(faults.values()):
            yield "handler-fault", f"{self.run} lists {invented}, which no handler can have had"
        as_expected = self.ending.what == self.expected.ending.replace("never", "cancelled")
        if as_expected and not self.forced and len(listed) < MOST_HANDLER_FAULTS:
            owed = self.ran & faults.keys() & {(ensure.at.address, on) for ensure, on in self.expected.owed}
            if missing := [handler for handler in sorted(owed) if faults[handler] not in listed]:
                yield "handler-fault", f"{self.run} lists {listed}, and not the faults of {missing}"
            self.ledger.covered["handlerFaults"] += len(owed)

    def _ways(self, ensure, on):
        """For the tests that ask what the seeds cover."""
        address, handler = ensure.at.address, ensure.handlers[on]
        yield f"on {on}"
        if on == "cancel" and not (ensure.cancelled_by and self.cancelled):
            yield f"cancelled by {ensure.cancelled_by or 'cancel'}"
            root = ensure.canceller.root if ensure.canceller else f"{self.run}#0/"
            if ensure.at.root.count("#") > root.count("#"):
                yield "cancelled by caller"
        if on == "fault" and self.ending.what == "cancelled" and not ensure.cancelled_by:
            asked = [event.at for event in self.ledger.histories[self.run] if event.what == "cancelling"]
            ended = self.diary.results.get(handler.calls[-1], 0)
            if asked and self.diary.first_begun(handler.calls[0]) < asked[0] < ended:
                yield "cancel during OnFault"
        if ensure.at.instant:
            yield "handler in an instant flow"
        for inner, _ in self.ran:
            if ensure.holds(inner):
                yield "nested across runs" if "#" in inner[len(address) :] else "nested"
        for where, events in self.diary.events.items():
            if (
                where.startswith(f"{address}/")
                and not ensure.holds(where)
                and events[0].what == "wait.opened"
            ):
                yield f"handler waits for {events[0].data['kind']}"
        if handler.fault:
            yield "handler faults"


def _handler_faults_in(fault):
    for attached in fault.get("handlerFaults", ()):
        yield attached["code"], attached["path"]
    for inner in (*fault.get("causes", ()), *fault.get("handlerFaults", ())):
        yield from _handler_faults_in(inner)
