"""How a run tells the user what it is doing."""

from typing import Protocol

from torchmatrix.model.run import CellRecord


class Progress(Protocol):
    def say(self, message: str) -> None:
        """Tell something about the whole run."""

    def stage(self, cell_id: str, name: str) -> None:
        """A cell has started a stage."""

    def detail(self, cell_id: str, text: str) -> None:
        """How far that stage has come. Called often."""

    def finished(self, record: CellRecord) -> None:
        """A cell is done, well or badly."""
