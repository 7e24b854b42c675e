"""The runner for TypeScript and JavaScript. `host/` is the program that its Deno processes run."""

from ctrlflow.ports.runners.deno.runner import DenoRunner

__all__ = ["DenoRunner"]
