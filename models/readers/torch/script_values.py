"""What the variables of a TorchScript program stand for while it is read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto


class Unreadable(Exception):
    """The program does something that we do not follow. The message completes "its forward ..."."""


LAST_STEP = ("select", None)
_UNDONE_BY = {"transpose": "transpose", "squeeze": "unsqueeze", "unsqueeze": "squeeze"}


@dataclass(eq=False)
class Flow:
    """A signal, with its features on the last axis. Operations in place change it for every alias."""

    layer: int
    after_recurrence: bool = False
    moves: tuple[tuple[str, int | None], ...] = ()
    """What has been done to the input's axes. The file has no shapes, so layouts are compared by this."""
    sliced: bool = False
    """Whether it shares its memory with another signal."""

    @property
    def last_step(self) -> bool:
        return LAST_STEP in self.moves

    @property
    def feature_axes(self) -> tuple[int, ...]:
        """The numbers by which its features can be addressed."""
        if {("squeeze", -1), ("squeeze", None)} & set(self.moves):
            return ()
        return (-1, 1) if self.moves == (LAST_STEP,) else (-1, 2)

    def moved(self, name: str, axis: int | None = None) -> Flow:
        """A view with its axes rearranged."""
        axis = -1 if axis in self.feature_axes and name == "squeeze" else axis
        undoes = self.moves[-1:] == ((_UNDONE_BY[name], axis),)
        return replace(self, moves=self.moves[:-1] if undoes else (*self.moves, (name, axis)), sliced=True)


@dataclass(frozen=True)
class FinalState:
    """A state that a recurrent layer hands back. Only of h can the top layer be read, as a signal."""

    layer: int
    depth: int
    is_output: bool
    size: int | None = None


@dataclass(frozen=True)
class Passed:
    """An argument of forward after the first: a state that the caller keeps."""

    position: tuple[int, ...]
    """Among the arguments, and then within tuples."""

    def __getitem__(self, index: int) -> Passed:
        return Passed((*self.position, index))


@dataclass(frozen=True)
class Name:
    """A dotted name, such as torch.tanh."""

    path: str


class Opaque(Enum):
    ZEROS = auto()
    METADATA = auto()
    """A size, type or device."""
