"""As `messages`, and then a worker acts on what was accepted. That is slower, and reaches the actors."""

from tests.fuzz import messages


class Target(messages.Target):
    async def send(self, data):
        refusal = await super().send(data)
        if self.deployment.changed:
            await self.deployment.work()
        return refusal
