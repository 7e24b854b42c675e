"""The group: people among whom any may decide the tasks that it holds."""
