"""A real HTTP server for channels to send to, and flows that notify."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "hunter2-Zq7"
NOTIFYING = """
async def notify(runtime, input, config):
    for each in input:
        await runtime.send_notification("tell", each["to"], each["title"], each["title"], each.get("body"))
"""


class Webhooks(ThreadingHTTPServer):
    """A channel's path is its name. While `answering` is clear, it takes requests and leaves them waiting."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []  # channel, payload and Authorization
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()

    def url(self, name):
        return f"json://ctrlflow:{PASSWORD}@127.0.0.1:{self.server_port}/{name}?rto=600"

    def channel(self, name, *recipients, on_unknown="ask"):
        """As a table of the channels file."""
        lines = f'url = "{self.url(name)}"', f"recipients = {json.dumps(recipients)}"
        return "\n".join([f"[{name}]", *lines, f'on_unknown = "{on_unknown}"\n'])

    @property
    def got(self):
        return sorted((channel, payload["title"]) for channel, payload, _ in self.requests)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path[1:], payload, self.headers["Authorization"]))
        self.server.answering.wait()
        with suppress(ConnectionError):  # its sender may have been killed
            self.send_response(self.server.status)
            self.end_headers()

    def log_message(self, *_):
        pass


def set_channels(data, *tables):
    data.mkdir(exist_ok=True)
    (data / "channels.toml").write_text("\n".join(tables))


async def begin(world, *tables):
    set_channels(world.folder / "data", *tables)
    await world.deploy("<Run #notify { src = @notify }>", code=NOTIFYING)


def notices(to, *titles):
    return [{"to": to, "title": title} for title in titles]


async def deliveries(client, status=None):
    return [each async for each in client.deliveries(status)]


async def standing(client):
    """Each delivery's status and attempts, by its title."""
    return {each["title"]: (each["status"], each["attempts"]) for each in await deliveries(client)}
