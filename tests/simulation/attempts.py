"""The steps of Agents' and actions' flows. An action holds what it is given against the Approvals."""

from collections import Counter, defaultdict

from ctrlflow.definitions.faults import Fault


def random_result(random, mark):
    verdict = random.choices(("pass", "back", "fail", "unheard-of", 7, None), (8, 3, 1, 1, 1, 1))[0]
    return {"mark": mark} | ({"verdict": verdict} if verdict else {})


class Attempts:
    def __init__(self, cluster, senders, timelines):
        self._ledger, self._random, self._mark, self._timelines = (
            cluster.ledger,
            cluster.random,
            senders.mark,
            timelines,
        )
        self._deployments = defaultdict(set)  # the runs, by exactly what they did
        self.reliable = False  # from then on every attempt succeeds, if it is approved
        cluster.functions |= {"prepare": self._prepare, "act": self._act, "conclude": self._conclude}

    def audit(self):
        """An Approval is `used` just if its action was called, though that may have been stopped at once."""
        timelines = self._timelines
        called = Counter(
            caller
            for run, caller in timelines.callers.items()
            if self._ledger.histories[run][0].data["flow"] == "sim.deploy"
        )
        for run, (issue, attempt) in timelines.attempts.items():
            statuses = [each["approval"]["status"] for each in _approvals_of(issue, attempt)]
            if statuses.count("used") != called[run] or {"pending", "approved"} & set(statuses):
                yield (
                    "approval-wrong",
                    f"{run} called {called[run]} actions, and its Approvals are {statuses}",
                )

    def _prepare(self, runtime, input, config):
        self._attempt_of(runtime, config, "target")
        patience = 600_000 if self.reliable else self._random.choice((150, 400, 900, 2500))
        return {"mark": self._mark(), "patience": patience}

    def _conclude(self, runtime, input, config):
        self._attempt_of(runtime, config, "target")
        if self.reliable:
            return {"verdict": "pass", "mark": self._mark()}
        if self._random.random() < 0.2:
            raise Fault("unlucky", "The attempt fails")
        return random_result(self._random, self._mark())

    def _act(self, runtime, input, config):
        issue, attempt = self._attempt_of(runtime, config, "self")
        self._ledger.covered[f"the action {config['action']} runs"] += 1
        if config["action"] == "deploy":
            exactly = {"arguments": input, "properties": runtime.resource("self")}
            runs = self._deployments[attempt["run"], repr(exactly)]
            runs.add(runtime.run_id)
            given = [
                each["approval"]["id"]
                for each in _approvals_of(issue, attempt)
                if each["approval"]["status"] in ("approved", "used") and each | exactly == each
            ]
            if len(runs) > len(given):
                self._ledger.fault(
                    "action-unapproved", f"{sorted(runs)} did {exactly}, by the Approvals {given}"
                )
        return {}

    def _attempt_of(self, runtime, config, requirement):
        timelines, run = self._timelines, runtime.run_id
        issue, attempt = timelines.attempts[timelines.callers.get(run, run)]
        flows, resources = config["project"], runtime.resource(requirement)["project"]
        if not issue.project == flows == resources:
            self._ledger.fault(
                "project-crossed", f"{run} has a flow of {flows} and a Resource of {resources}"
            )
        return issue, attempt


def _approvals_of(issue, attempt):
    return [each for each in issue.approvals.values() if each["approval"]["attempt"] == attempt["attempt"]]
