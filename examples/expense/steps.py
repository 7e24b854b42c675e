"""A claim is {"claimant", "manager", "cents", "purpose"}. Its `state` says where it stands."""

TWO_DAYS_MS = 2 * 24 * 60 * 60 * 1000


async def receive(runtime, claim, config):
    return {"escalateAfterMs": TWO_DAYS_MS, **claim, "state": "submitted", "round": 0, "reviews": []}


async def is_settled(runtime, claim, config):
    return claim["state"] != "submitted"


async def begin_round(runtime, claim, config):
    return {**claim, "round": claim["round"] + 1}


async def note_management(runtime, race, config):
    return await note_review(runtime, race["output"], config)


async def note_review(runtime, step, config):
    claim = step["payload"]  # what entered the TaskStep
    reviews = [f"{each['taskId']}: {each['operation']} by {each['operator']}" for each in step["decisions"]]
    booked = {name: value for each in step["decisions"] for name, value in (each["data"] or {}).items()}
    return {
        **claim,
        "costCentre": booked.get("costCentre"),
        "state": "approved" if step["outcome"] == "approved" else "refused",
        "reviews": claim["reviews"] + reviews,
        "comments": [each["comment"] for each in step["decisions"] if each["comment"]],
    }


async def needs_finance(runtime, claim, config):
    return claim["state"] == "approved" and claim["cents"] >= config["fromCents"]


async def may_rework(runtime, claim, config):
    return claim["state"] == "refused" and claim["round"] < config["rounds"]


async def note_rework(runtime, step, config):
    if step["outcome"] != "approved":
        return {**step["payload"], "state": "withdrawn"}
    corrected = {name: value for name, value in step["decisions"][0]["data"].items() if value is not None}
    return {**step["payload"], **corrected, "state": "submitted"}


async def let_lapse(runtime, claim, config):
    return {**claim, "state": "lapsed"}


async def settle(runtime, claim, config):
    result = {name: claim.get(name) for name in ("state", "claimant", "cents", "costCentre", "reviews")}
    # Committed with this step, so the payroll system hears of each claim exactly when it is settled.
    runtime.emit(f"expense.{claim['state']}", result, subject=runtime.run_id)
    return result
