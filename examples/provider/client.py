"""How the examples' steps call the provider."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from ctrlflow import Fault

THREADS = ThreadPoolExecutor(32)  # since http.client blocks. With an async HTTP library, you need none


async def ask(runtime, verb, **request):
    try:
        status, body = await send(runtime, verb, request)
    except (OSError, HTTPException) as error:
        raise Fault("provider-silent", f"The {verb} got no answer, and may have happened: {error}") from None
    if status == 429:
        raise Fault("provider-busy", body["error"], retry_after_ms=body["retryAfterMs"])
    if status != 200:
        raise Fault("provider-refused", body["error"], retryable=status >= 500)
    return body


async def send(runtime, verb, request):
    """The key makes it safe to send again, after a crash or by a Retry."""
    url, key = os.environ["PROVIDER_URL"], runtime.idempotency_key
    return await asyncio.wrap_future(THREADS.submit(post, url, verb, request, key))


def post(url, path, request, key=""):
    headers = {"Idempotency-Key": key, "User-Agent": f"worker/{os.getpid()}"}
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("POST", f"/{path}", json.dumps(request).encode(), headers)
        response = connection.getresponse()
        return response.status, json.load(response)
