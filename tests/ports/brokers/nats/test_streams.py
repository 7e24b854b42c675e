import nats
import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB, Limits
from ctrlflow.ports.broker import BrokerUnavailable
from tests.support.nats import NatsServer, connected, eventually, refusal

EVENT = ("ctrlflow.events.run.a.started", b"x" * 1000)


async def stored_events(plain):
    return (await plain.jsm().stream_info("CTRLFLOW_EVENTS")).state


async def test_confirmed_events_are_stored_and_the_oldest_make_room(server, plain):
    async with connected(server.url, Limits(max_event_bytes=MIB)) as worker:
        await worker.create_streams()
        await worker.publish_events([EVENT] * 2500)
    state = await stored_events(plain)
    assert state.last_seq == 2500
    assert MIB // 2 < state.bytes <= MIB


async def test_a_batch_with_an_event_missing_is_not_confirmed(worker):
    await worker.publish_events([EVENT])
    with pytest.raises(BrokerUnavailable, match="went missing"):
        await worker.publish_events([EVENT, ("no.stream.takes.this", b""), EVENT])
    await worker.publish_events([EVENT])


async def test_a_deleted_events_stream_is_made_again(worker, plain):
    await worker.publish_events([EVENT] * 3)
    await plain.jsm().delete_stream("CTRLFLOW_EVENTS")
    await eventually(lambda: worker.publish_events([EVENT]))
    assert (await stored_events(plain)).messages == 1


async def test_an_administrators_other_settings_stay(server, worker, plain):
    config = (await plain.jsm().stream_info("CTRLFLOW_EVENTS")).config
    await plain.jsm().update_stream(config, description="theirs")
    async with connected(server.url, Limits(max_event_age_ms=60_000)) as newer:
        await newer.create_streams()
    config = (await plain.jsm().stream_info("CTRLFLOW_EVENTS")).config
    assert (config.description, config.max_age) == ("theirs", 60)


async def test_an_ingress_that_lacks_a_subject_gains_it(worker, plain):
    config = (await plain.jsm().stream_info("CTRLFLOW_INGRESS")).config
    config.subjects.remove("ctrlflow.correlate")
    await plain.jsm().update_stream(config)
    await worker.create_streams()
    assert (await plain.jetstream().publish("ctrlflow.correlate", b"{}")).stream == "CTRLFLOW_INGRESS"


@pytest.mark.parametrize(
    ("jetstream", "config"),
    [(False, ""), (True, "accounts { A { users: [{user: u, password: p}] } }, no_auth_user: u")],
    ids=["in the server", "for the account"],
)
async def test_no_jetstream(tmp_path, jetstream, config):
    with NatsServer(tmp_path, config, jetstream) as server:
        async with connected(server.url) as worker:
            assert (await refusal(worker.create_streams())).code == "no-jetstream"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"replicas": 3}, "fewer replicas"), ({"limits": Limits(max_event_bytes=2**50)}, "MAX_EVENT_BYTES")],
)
async def test_more_than_the_server_has(server, options, remedy):
    async with connected(server.url, **options) as worker:
        assert remedy in (await refusal(worker.create_streams())).message


async def test_another_stream_on_our_subjects(server, plain):
    await plain.jsm().add_stream(name="THEIRS", subjects=["ctrlflow.signal.x"])
    async with connected(server.url) as worker:
        assert "another --prefix" in (await refusal(worker.create_streams())).message


async def test_a_lower_limit_drops_no_waiting_message(server, worker, plain):
    for _ in range(3):
        await worker.submit("ctrlflow.signal.a", b"")
    async with connected(server.url, Limits(max_ingress_messages=1, max_ingress_bytes=1)) as newer:
        await newer.create_streams()
    assert (await plain.jsm().stream_info("CTRLFLOW_INGRESS")).state.messages == 3


@pytest.mark.parametrize("account_limit", [False, True])
async def test_a_limit_in_bytes_drops_no_message_that_was_taken(tmp_path, account_limit):
    config = (
        "accounts { A { jetstream { max_file: 100KB }, users: [{user: u, password: p}] } }, no_auth_user: u"
    )
    limits = Limits(max_ingress_bytes=10_000, max_event_bytes=10_000)
    taken = 0
    with NatsServer(tmp_path, config if account_limit else "") as server:
        async with connected(server.url, limits) as worker, await nats.connect(server.url) as plain:
            await worker.create_streams()
            try:
                while taken < 2000:
                    await worker.submit("ctrlflow.signal.a", b"x" * 20)
                    taken += 1
            except CtrlflowError as error:
                assert error.code == "ingress-full"
            assert (await plain.jsm().stream_info("CTRLFLOW_INGRESS")).state.messages == taken
    assert taken < 2000 or not account_limit
