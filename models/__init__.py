"""The model graph, the cells, file readers and compiled simulation."""

from .box import Box
from .builder import GraphBuilder
from .errors import InputError
from .graph import Model, ModelInfo

__all__ = ["Box", "GraphBuilder", "InputError", "Model", "ModelInfo"]
