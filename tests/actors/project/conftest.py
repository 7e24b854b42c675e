from tests.actors.automation.conftest import prompt_deploys as prompt_deploys
