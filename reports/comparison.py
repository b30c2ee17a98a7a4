"""A picture file of a model's free run against what it should match."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..models.box import Array
from ..models.errors import InputError
from ..models.files import write_atomically

_FORMATS = ("png", "svg", "pdf")
_MOST_OUTPUTS, _MOST_SAMPLES = 8, 5000


def require_picture(path: Path | None) -> None:
    if path is not None and path.suffix.lower()[1:] not in _FORMATS:
        raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")


def save_comparison(path: Path, names: Sequence[str], curves: dict[str, Array]) -> None:
    """One panel for each output. `curves` holds the reference and then the model's outputs, each (T, p)."""
    from matplotlib import style

    from .canvas import BLUE, GREY, label, legend, panels

    require_picture(path)
    names, picture = names[:_MOST_OUTPUTS], io.BytesIO()
    with style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, axes = panels([2.4 if len(names) == 1 else 1.6] * len(names))
        for index, (panel, name) in enumerate(zip(axes, names, strict=True)):
            for (title, values), colour, width in zip(curves.items(), (GREY, BLUE), (2, 1), strict=True):
                panel.plot(values[:_MOST_SAMPLES, index], color=colour, linewidth=width, label=title)
            panel.set_ylabel(label(name))
            panel.margins(x=0)
        axes[-1].set_xlabel("sample")
        legend(figure, axes[0])
        figure.savefig(picture, format=path.suffix.lower()[1:], dpi=150)
    write_atomically(path, picture.getvalue())
