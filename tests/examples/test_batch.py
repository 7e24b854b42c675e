import random
from hashlib import sha256

from examples.provider.books import RATE, Books
from tests.examples.wiring import deploy


async def test_one_run_of_500_rides_out_a_limit_that_was_set_too_high(world):
    books = Books(lambda: world.clock.now() / 1000)
    asked_at = {}

    async def send(runtime, verb, request):
        asked_at.setdefault(request["reference"], []).append(world.clock.now())
        if wait_ms := books.retry_after_ms(at_once=1):
            return 429, {"error": "Too many requests.", "retryAfterMs": wait_ms}
        return books.answer(verb, runtime.idempotency_key, request)

    await deploy(world, "batch", send)
    await world.engine.set_limit("scanner", rate=f"{2 * RATE}/s", concurrency=100)
    documents = [{"name": str(n), "text": f"Page {n}"} for n in range(500)]
    run = await world.start("archive.Scan", {"documents": documents})
    for _ in range(40):
        if len(books.ledger) < 500:
            await world.advance(ms=250)
    await world.restart()
    for callback in random.Random(1).sample([*books.callbacks] * 2, 1000):
        await world.publish("correlate", "", callback, settle=False)
    await world.settle()

    digests = [sha256(document["text"].encode()).hexdigest() for document in documents]
    assert [item["scan"]["sha256"] for item in run.output] == digests
    assert (len(books.ledger), await world.dead_letters()) == (500, [])
    # The provider's second, where the Retry alone would have waited for 200 ms.
    assert min(times[1] - times[0] for times in asked_at.values() if len(times) > 1) >= 1000
