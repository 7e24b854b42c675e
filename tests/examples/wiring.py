"""Deploys an example in a World, with a function of the test's in place of HTTP."""

import shutil

from tests.support.pages import ROOT


async def deploy(world, bundle, send, edit=str):
    """`send(runtime, verb, request)` gives a status and a body. `edit` may change the manifest."""
    examples = world.folder / "examples"
    for folder in (bundle, "provider"):
        shutil.copytree(ROOT / "examples" / folder, examples / folder)
    with (examples / "provider/client.py").open("a") as client:
        client.write(
            "\n\ndef send(runtime, *request):\n    return runtime.services.send(runtime, *request)\n"
        )
    manifest = examples / bundle / "manifest.xnl"
    manifest.write_text(edit(manifest.read_text()))
    world.send = send
    await world.boot()
    await world.engine.deploy(examples / bundle)
