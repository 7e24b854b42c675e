"""The Client's methods on retention, and on a run as a file."""


class Archive:
    pass
