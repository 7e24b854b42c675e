"""A mail is {"thread", "from", "subject", "text"}. Each thread is one scope, and so has one ticket."""

import json

OWNERS = {"billing": "user:ana", "delivery": "user:bo", "product": "group:support"}
TRIAGE = {
    "type": "object",
    "properties": {
        "area": {"enum": list(OWNERS)},
        "urgent": {"type": "boolean"},
        "summary": {"type": "string", "minLength": 1, "maxLength": 200},
    },
    "required": ["area", "urgent", "summary"],
    "additionalProperties": False,
}


async def triage(runtime, mail, config):
    question = {
        "system": runtime.ai.resources["instructions"],
        "prompt": json.dumps({"subject": mail["subject"], "text": mail["text"]}, ensure_ascii=False),
        "schema": TRIAGE,
    }
    request = {"effectId": "triage", "operation": "extract", "input": question, "config": {"temperature": 0}}
    return {**mail, **await runtime.ai.effects.invoke(request)}


async def file_ticket(runtime, mail, config):
    # The thread's next mail updates this ticket. Another thread on the same matter only adds to it.
    ticket = await runtime.create_entity(
        "mail",
        "ticket",
        {name: mail[name] for name in ("area", "urgent", "summary")},
        body=f"Latest mail, from {mail['from']}:\n\n{mail['text']}",
    )
    summary = f"{ticket['id']} {ticket['action']}: {mail['summary']}"
    return {"owner": OWNERS[mail["area"]], "ticket": ticket["id"], "summary": summary}
