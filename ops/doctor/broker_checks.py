"""What the doctor asks JetStream."""

from typing import Any

from ctrlflow.definitions.limits import setting
from ctrlflow.ops.doctor.finding import Finding, Findings
from ctrlflow.ops.settings import Settings
from ctrlflow.ports.brokers.nats.link import Link
from ctrlflow.ports.brokers.nats.streams import STREAM_NOT_FOUND, JetStreamError, call_api, stream_name

_NEARLY_FULL = 0.9


async def streams(settings: Settings) -> Findings:
    assert settings.nats
    prefix = settings.subjects.prefix
    link = Link(settings.nats, settings.access, inboxes=(f"{prefix}.internal.inbox", "_INBOX"))
    await link.open()
    try:
        connection = link.connection
        yield Finding("nats", "ok", f"{connection.address.url} answers.")
        for role in ("INGRESS", "EVENTS"):
            name = stream_name(prefix, role)
            try:
                info = await call_api(connection, f"STREAM.INFO.{name}")
            except JetStreamError as error:
                if error.number != STREAM_NOT_FOUND:
                    remedy = "Enable JetStream for this user, and see that most of a cluster's nodes are up."
                    yield Finding("streams", "problem", error.message, "no-jetstream", remedy)
                    return
                remedy = "Start a worker, which makes it, or check --prefix."
                yield Finding("streams", "problem", f"There is no stream {name}.", "no-stream", remedy)
            else:
                yield _stream(name, info, connection.wire.clustered)
    finally:
        await link.close()


def _stream(name: str, info: dict[str, Any], clustered: bool) -> Finding:
    config, held = info["config"], info["state"]["messages"]
    if config["discard"] == "new" and held >= _NEARLY_FULL * config["max_msgs"] > 0:
        message = (
            f"{name} holds {held:,} of at most {config['max_msgs']:,} messages, and then refuses senders."
        )
        remedy = f"Start more workers, or raise {setting('max_ingress_messages')}."
        return Finding("streams", "problem", message, "ingress-full", remedy)
    if (
        config["discard"] == "new"
        and (size := info["state"]["bytes"]) >= _NEARLY_FULL * config["max_bytes"] > 0
    ):
        message = f"{name} holds {size:,} of at most {config['max_bytes']:,} bytes, and then refuses senders."
        remedy = f"Start more workers, or raise {setting('max_ingress_bytes')}."
        return Finding("streams", "problem", message, "ingress-full", remedy)
    if clustered and config["num_replicas"] < 3:
        message = f"{name} has fewer than 3 replicas, so the loss of one node can stop it."
        remedy = f"With three nodes up, run `nats stream edit {name} --replicas 3`."
        return Finding("streams", "warning", message, "not-replicated", remedy)
    if down := [
        peer["name"] for peer in (info.get("cluster") or {}).get("replicas", ()) if peer.get("offline")
    ]:
        message = f"The replica of {name} on {', '.join(down)} is offline."
        return Finding("streams", "warning", message, "replica-offline", "Bring that node back.")
    return Finding("streams", "ok", f"{name} has messages: {held:,}, replicas: {config['num_replicas']}.")
