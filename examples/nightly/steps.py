from datetime import date, timedelta


async def close(runtime, night, config):
    # From the tick and not from the clock, since a night that is made up for runs late.
    day = (date.fromisoformat(night["today"]) - timedelta(days=1)).isoformat()
    # Your own bookkeeping for that day goes here.
    runtime.emit("books.closed", {"day": day})
    return {"closed": day}
