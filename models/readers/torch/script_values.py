"""What the variables of a TorchScript program stand for while it is read."""

from dataclasses import dataclass
from enum import Enum, auto


class Unreadable(Exception):
    """The program does something that we do not follow. The message completes "its forward ..."."""


@dataclass(eq=False)
class Flow:
    """A signal, with its features on the last axis. Operations in place change it for every alias."""

    layer: int
    after_recurrence: bool = False
    last_step: bool = False
    sliced: bool = False
    """Whether it shares its memory with another signal."""


@dataclass(frozen=True)
class FinalState:
    """A state that a recurrent layer hands back. Only of h can the top layer be read, as a signal."""

    layer: int
    depth: int
    is_output: bool


@dataclass(frozen=True)
class Passed:
    """An argument of forward after the first: a state that the caller keeps."""

    position: tuple[int, ...]
    """Among the arguments, and then within tuples."""

    def __getitem__(self, index: int) -> "Passed":
        return Passed((*self.position, index))


@dataclass(frozen=True)
class Name:
    """A dotted name, such as torch.tanh."""

    path: str


class Opaque(Enum):
    ZEROS = auto()
    METADATA = auto()
    """A size, type or device."""
