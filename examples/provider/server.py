"""Serves the Books over HTTP on a free port of loopback, until its stdin closes. Prints its URL.

It calls back as a plain NATS client, and is as untidy about it as real providers are.
"""

import asyncio
import json
import random
import signal
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import nats
from provider.books import Books


class Provider:
    def __init__(self):
        self.books = Books(time.time)
        self.sent = []  # every callback that NATS has acknowledged, in order
        self.callers = set()
        self.hanging = []
        self._to_hang = []
        self._at_once = 0
        self._chance = random.Random(1)
        self._later = set()

    async def serve(self, verb, headers, request):
        self._at_once += 1
        self.callers.add(headers["User-Agent"])
        try:
            if wait_ms := self.books.retry_after_ms(self._at_once):
                return 429, {"error": "Too many requests.", "retryAfterMs": wait_ms}
            warming_up = verb == "scan" and len(self.books.ledger) < 20
            await asyncio.sleep(0.2 if warming_up else self._chance.uniform(0, 0.02))
            answer = self.books.answer(verb, headers["Idempotency-Key"], request)
            if self.books.callbacks:
                await self._call_back(self.books.callbacks.popleft())
        finally:
            self._at_once -= 1
        if (point := [request["reference"], verb]) in self._to_hang and point not in self.hanging:
            self.hanging.append(point)
            await asyncio.Future()
        return answer

    async def control(self, verb, request):
        """What a real provider has a dashboard and a test mode for."""
        if verb == "connect":
            self._nats = (await nats.connect(request["url"])).jetstream()
        elif verb == "decline":
            self.books.declines[request["card"]] = request["charges"]
        elif verb == "hang":  # the first such request takes effect, and is never answered
            self._to_hang.append([request["reference"], request["request"]])
        record = {"ledger": self.books.ledger, "callbacks": self.sent, "hanging": self.hanging}
        return 200, record | self.books.traffic | {"callers": len(self.callers), "unsent": len(self._later)}

    async def _call_back(self, callback):
        """A quarter are sent before the request is answered, the rest after a while, and a third twice."""
        early, doubled = self._chance.random() < 1 / 4, self._chance.random() < 1 / 3
        for _ in range(doubled + (not early)):
            task = asyncio.create_task(self._publish(callback, after_s=self._chance.uniform(0.05, 0.5)))
            self._later.add(task)
            task.add_done_callback(self._later.discard)
        if early:
            await self._publish(callback, after_s=0)

    async def _publish(self, callback, after_s):
        await asyncio.sleep(after_s)
        await self._nats.publish("ctrlflow.correlate", json.dumps(callback).encode(), timeout=60)
        self.sent.append({"id": callback["id"], "early": not after_s})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        folder, _, verb = self.path.rpartition("/")
        provider = self.server.provider
        work = provider.control(verb, request) if folder else provider.serve(verb, self.headers, request)
        status, body = asyncio.run_coroutine_threadsafe(work, self.server.loop).result()
        with suppress(ConnectionError):  # the worker may have been killed
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.provider, self.loop = Provider(), asyncio.new_event_loop()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = Server()
    for job in (server.loop.run_forever, server.serve_forever):
        threading.Thread(target=job, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
