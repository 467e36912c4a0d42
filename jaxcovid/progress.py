"""How long jobs tell their caller where they stand."""


class Progress:
    """Hears about a job and says nothing. The command's subclass draws bars on the terminal."""

    def say(self, text: str) -> None:
        """Something that the user should read."""

    def update(self, task: str, done: int, total: int) -> None:
        """`done` of the `total` steps of `task` are finished."""


SILENT = Progress()
