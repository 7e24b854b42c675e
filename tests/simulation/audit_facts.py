"""What was published or emitted is stored once, and nothing else is."""

from collections import Counter

from tests.simulation.ledger import marks_in


def audit_published(ledger, shop, letters):
    """`letters` are the bodies of the dead letters that were sent as Facts."""
    outside = [each.fact for each in ledger.facts if not each.fact["source"].startswith("/ctrlflow/")]
    stored = Counter((fact["type"], fact["source"], fact["id"]) for fact in outside)
    for name in shop.published:
        if stored[name] != 1:
            yield "fact-twice" if stored[name] else "fact-lost", f"{name} is stored {stored[name]} times"
    for fact in outside:
        data, _ = shop.published.get((fact["type"], fact["source"], fact["id"]), (None, None))
        if fact["type"] != "note.made" and (fact["data"] != data or fact["depth"]):
            yield "fact-invented", fact
    plain = [taking for taking in ledger.takings if taking.subject.endswith(".fact.note.made")]
    notes = sum(fact["type"] == "note.made" for fact in outside)
    if not _is_one_each(notes, plain):
        yield "fact-twice" if notes > len(plain) else "fact-lost", f"{plain} are {notes} Facts"
    malformed = [taking for taking in ledger.takings if set(marks_in(taking.data)) & set(shop.malformed)]
    if not _is_one_each(len(letters), malformed) or set(marks_in(*letters)) - set(shop.malformed):
        yield "fact-refused", f"{malformed} were malformed, and {letters} are dead letters"
    copies = Counter(
        taking.data.partition(b'"by"')[0] for taking in ledger.takings if ".fact." in taking.subject
    )
    ledger.covered.update(
        {"a Fact is repeated": max(copies.values(), default=0) > 2, "a Fact is malformed": len(letters)}
    )


def _is_one_each(found, takings):
    return sum(not taking.wiped for taking in takings) <= found <= len(takings)


def audit_emitted(ledger):
    steps, emitted = Counter(), Counter()
    for each in ledger.facts:
        fact = each.fact
        if fact["type"] == "ctrlflow.run.step.completed" and fact["data"]["path"].endswith(("pack", "again")):
            steps[f"/ctrlflow/run/{fact['subject']}", fact["data"]["output"]["nonce"], fact["depth"]] += 1
        elif fact["type"] == "ctrlflow.run.step.failed":
            ledger.covered["a step emits and faults"] += 1
        elif fact["source"].startswith("/ctrlflow/run/"):
            emitted[fact["source"], fact["data"]["nonce"], fact["depth"]] += 1
    if lost := steps - emitted:
        yield "emit-lost", f"the committed steps {lost} have no Fact"
    if extra := emitted - steps:
        yield "emit-uncommitted", f"the Facts {extra} have no committed step"
    executions = sum(path.endswith("pack") for _, _, path in ledger.steps)
    results = sum(path.endswith("pack") for _, path in ledger.results)
    ledger.covered["an emitting step is cut off"] += executions > results
