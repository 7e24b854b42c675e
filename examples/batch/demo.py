"""Ten runs on two workers have 500 documents scanned, under one limit."""

from collections import Counter
from hashlib import sha256
from itertools import pairwise

from provider.books import CONCURRENCY, RATE
from provider.stage import staged

DOCUMENTS = [{"name": f"invoice-{n}.txt", "text": f"Invoice {n}: {n * 7} mugs"} for n in range(500)]

with staged("batch") as stage:
    # A request arrives a little after its slot is given, so up to `concurrency` slip into the next second.
    stage.client.set_limit("scanner", rate=f"{RATE - CONCURRENCY}/s", concurrency=CONCURRENCY)
    for n in range(10):
        stage.client.start("archive.Scan", {"documents": DOCUMENTS[n::10]}, id=f"folder-{n}")
    items = [item for n in range(10) for item in stage.client.result(f"folder-{n}").output]
    record = stage.provider_when(lambda record: not record["unsent"])
    dead_letters = list(stage.client.dead_letters())

own = sum(item["scan"]["sha256"] == sha256(item["text"].encode()).hexdigest() for item in items)
copies = Counter(callback["id"] for callback in record["callbacks"])  # in the order of their first copies
early = sum(callback["early"] for callback in record["callbacks"])
doubled = sum(count > 1 for count in copies.values())
overtaken = sum(later < earlier for earlier, later in pairwise(copies))

print(f"{own} of {len(items)} documents got their own result, with {len(dead_letters)} dead letters.")
print(f"The provider did {len(record['ledger'])} jobs for {record['callers']} workers.")
print(f"Requests in a second: at most {record['mostInASecond']}, of {RATE} allowed.")
print(f"Requests at once: at most {record['mostAtOnce']}, of {CONCURRENCY} allowed.")
print(f"Turned away: {record.get('turnedAway', 0)}.")
print(f"Callbacks: {early} before the job's id was known, {doubled} twice, {overtaken} out of order.")
