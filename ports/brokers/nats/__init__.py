"""The broker on NATS and JetStream."""

from ctrlflow.ports.brokers.nats.broker import NatsBroker

__all__ = ["NatsBroker"]
