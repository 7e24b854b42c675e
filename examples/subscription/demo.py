"""One subscription renews every second until its card fails. One catches up on four months of 2024."""

from datetime import UTC, datetime

from provider.stage import staged

PLAN = {"cents": 900, "dunning": [{"seconds": 0.1}, {"seconds": 0.2}]}
MONTHLY = {"every": {"months": 1}, "renewsAt": "2024-01-31T09:00:00+01:00", "endsAt": "2024-05-01T00:00:00Z"}

with staged("subscription") as stage:
    plans = {
        "monthly": (MONTHLY, [2, 3]),
        "quick": ({"every": {"seconds": 1}, "renewsAt": datetime.now(UTC).isoformat()}, [3, 4, 5]),
    }
    for id, (plan, declined) in plans.items():
        stage.provider("decline", card=id, charges=declined)
        stage.client.start("shop.Subscription", PLAN | plan | {"card": id}, id=id)

    for id in plans:
        print(f"{id}: {stage.client.result(id).output}")
        periods = {}
        for entry in stage.provider()["ledger"]:
            run, _, renews_at = entry["reference"].partition("/")
            if run == id:
                periods.setdefault(renews_at, []).append(entry["status"])
        for renews_at, tries in periods.items():
            print(f"  {renews_at[:19]}  {', '.join(tries)}")
