import asyncio
import base64
import json
import socket
import subprocess
import sys

import nats
import pytest
import uvloop
from structlog.testing import capture_logs

from ctrlflow.ports.brokers.access import NatsAccess
from ctrlflow.ports.brokers.nats import dial
from tests.support.nats import NatsServer, connected, read, refusal, refused_connection, until


@pytest.fixture
def refusing_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"nats://127.0.0.1:{bound.getsockname()[1]}"


async def works(url, **access):
    async with connected(url, access=NatsAccess(**access)) as broker:
        return (await refusal(broker.request("nobody", b"", 30))).code == "no-worker"


async def test_a_refused_connection_names_the_address_but_not_the_password(refusing_url):
    error = await refused_connection(refusing_url.replace("//", "//me:hunter2@"))
    assert error.code == "broker-unavailable"
    assert f"{refusing_url}: the connection was refused. Start the server" in error.message
    assert "hunter2" not in error.message


async def test_a_silent_address(monkeypatch):
    monkeypatch.setattr(dial, "_CONNECT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = await refused_connection(f"127.0.0.1:{silent.getsockname()[1]}")
    assert "no NATS server answered" in error.message


@pytest.mark.parametrize(
    "url", ["", "http://me:4711@h", "nats://me:4711/x@h", "nats://me:4711,x@h", "me:4711#@h", "h:x4711", "h,"]
)
def test_a_malformed_url_is_not_repeated(url):
    with pytest.raises(dial.CtrlflowError, match="malformed") as caught:
        dial.read_addresses(url)
    assert "4711" not in caught.value.message


async def test_passwords_in_a_list_of_servers(tmp_path, refusing_url):
    with NatsServer(tmp_path, 'authorization { user: me, password: "hunter2,/@" }') as server:
        url = f"{refusing_url.replace('//', '//me:hunter2%2C%2F%40@')}, {server.url}"
        error = await refused_connection(server.url.replace("//", "//me:hunter2@"))
        assert "refused the credentials" in error.message
        with capture_logs() as logs:
            async with connected(url):
                server.kill()
                await until(lambda: len(logs) == 2)
    assert "hunter2" not in f"{error} {logs}"


async def test_a_token(tmp_path):
    with NatsServer(tmp_path, "authorization { token: sesame }") as server:
        assert await works(server.url.replace("//", "//sesame@"))


async def test_in_one_account_a_sender_needs_only_the_usual_inbox_and_hears_no_other_replies(tmp_path):
    users = """authorization { users: [
        {user: operator, password: p}
        {user: sender, password: p, permissions: {publish: "ctrlflow.signal.>", subscribe: "_INBOX.>"}}
        {user: deaf, password: p, permissions: {subscribe: "ctrlflow.events.>"}}
    ] }"""
    with NatsServer(tmp_path, users) as server:
        url = server.url.replace("//", "//{}:p@").format
        async with (
            await nats.connect(url("sender")) as plain,
            connected(url("operator")) as worker,
            connected(url("sender")) as sender,
            connected(url("deaf")) as deaf,
        ):
            inboxes = await plain.subscribe("_INBOX.>")
            await plain.flush()
            await plain.flush()
            await worker.create_streams()
            await worker.submit("ctrlflow.signal.a", b"")
            await read(worker.read_ingress(1), 1)
            await sender.submit("ctrlflow.signal.a", b"")
            assert json.loads((await inboxes.next_msg(30)).data)["seq"] == 2
            assert (await refusal(sender.submit("ctrlflow.start.A", b""))).code == "not-permitted"
            assert (await refusal(deaf.submit("ctrlflow.signal.a", b""))).code == "not-permitted"


def certificate(folder, name):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


async def test_mutual_tls(tmp_path):
    (ca, _), (cert, key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    config = 'tls { cert_file: "server.pem", key_file: "server.key", ca_file: "client.pem", verify: true }'
    with NatsServer(tmp_path, config) as server:
        assert await works(server.url, tls_ca=ca, tls_cert=cert, tls_key=key)
        for access, cause in [
            (NatsAccess(tls_cert=cert, tls_key=key), "certificate verify failed"),
            (NatsAccess(tls_ca=ca), "certificate"),
            (NatsAccess(tls_ca=tmp_path / "absent.pem"), "absent.pem for TLS: No such file"),
            (NatsAccess(tls_cert=ca, tls_key=key), "client.key for TLS"),
            (NatsAccess(tls_key=key), "has no certificate"),
        ]:
            assert cause in (await refused_connection(server.url, access=access)).message


async def test_a_tls_connection_ends_quietly(tmp_path, caplog):
    ca, _ = certificate(tmp_path, "server")
    with NatsServer(tmp_path, 'tls { cert_file: "server.pem", key_file: "server.key" }') as server:
        async with connected(server.url, access=NatsAccess(tls_ca=ca)):
            with capture_logs() as logs:
                server.stop()
                await until(lambda: logs)
    assert caplog.messages == []


async def test_tls_is_never_given_up_silently(server):
    assert "TLS failed" in (await refused_connection(server.url.replace("nats:", "tls:"))).message


def key_pair(kind):
    nkeys = pytest.importorskip("nkeys")
    seed = nkeys.encode_seed(kind.encode().ljust(32), getattr(nkeys, f"PREFIX_BYTE_{kind}"))
    return nkeys.from_seed(bytearray(seed))


def jwt(issuer, subject, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims}
    claims["version"] = 2
    signed = b".".join(
        encode(json.dumps(each).encode()) for each in ({"typ": "JWT", "alg": "ed25519-nkey"}, body)
    )
    return (signed + b"." + encode(issuer.sign(signed))).decode()


async def test_an_nkey(tmp_path):
    user, seed = key_pair("USER"), tmp_path / "user.nk"
    with NatsServer(tmp_path, f"authorization {{ users: [{{nkey: {user.public_key.decode()}}}] }}") as server:
        seed.write_text(f"\ufeff{user.seed.decode()}\r\n")
        assert await works(server.url, nkey=seed)
        for access, cause in [
            (NatsAccess(creds=seed), "holds no user JWT"),
            (NatsAccess(nkey=tmp_path / "server.conf"), "holds no user's NKey seed"),
            (NatsAccess(nkey=tmp_path / "absent"), "No such file"),
        ]:
            assert cause in (await refused_connection(server.url, access=access)).message


async def test_a_creds_file(tmp_path):
    operator, account, user = map(key_pair, ("OPERATOR", "ACCOUNT", "USER"))
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    account_jwt = jwt(operator, account, type="account", limits={"conn": -1, **unlimited})
    config = f"""operator: "{jwt(operator, operator, type="operator")}"
        resolver: MEMORY
        resolver_preload: {{ {account.public_key.decode()}: "{account_jwt}" }}"""
    (creds := tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        f"------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n"
        "------END USER NKEY SEED------\n",
        newline="\r\n",
    )
    with NatsServer(tmp_path, config, jetstream=False) as server:
        assert await works(server.url, creds=creds)
        assert "refused the credentials" in (await refused_connection(server.url)).message


async def test_without_the_nkeys_package(tmp_path, refusing_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "nkeys", None)
    error = await refused_connection(refusing_url, access=NatsAccess(nkey=tmp_path / "user.nk"))
    assert "pip install 'nats-py[nkeys]'" in error.message


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_a_connection_that_breaks_with_something_unsent_says_that_it_has_closed(server, run, caplog):
    async def break_it():
        closed = asyncio.Event()

        async def on_close():
            closed.set()

        [address] = dial.read_addresses(server.url)
        wire = await dial.dial(address, NatsAccess(), lambda error: None, on_close)
        await wire._send_command(b"PING\r\n")  # which waits for a flush
        wire._transport._io_writer.transport.abort()
        await until(lambda: closed.is_set() or wire._reading_task.done())
        return closed.is_set()

    assert run(break_it())
    assert caplog.records == []
