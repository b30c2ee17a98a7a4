"""The view for people: one HTML file that needs nothing else and prints well."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..certify.gate import figures
from ..certify.gate.results import CheckResult, FindingId
from . import facts, wording
from .documents import versions
from .escaping import printable

_TOPICS: dict[FindingId, str] = {
    "read": "Reading the model",
    "stability": "Stability",
    "max-lambda": "Speed of forgetting",
    "max-gain": "Sensitivity to inputs",
    "saturation": "Units of the input range",
    "fit": "Accuracy on measured data",
    "data-inside": "Data inside the certified range",
    "data-coverage": "Range covered by the data",
    "sample-time": "Sample time of the data",
    "safe-outputs": "Safe outputs",
    "nmpc-design": "Controller design",
    "cross-check": "Second solver",
    "certificate": "Stored evidence",
}
_TYPESETTING = {
    r"(Δx|σ|φ|(?<=[‖\[])U| b(?=_h\]))_([a-z0]+)": r"\1<sub>\2</sub>",
    r"λ\^\(?(k|2M\+2)\)?": r"λ<sup>\1</sup>",
    r"`(rnncert [a-z]+)`": r"<code>\1</code>",
    r"(?<!\S)--[a-z][a-z-]*": r"<code>\g<0></code>",
}
MOST_PLOTTED = 10
"""The models that get plots, each of which takes a quarter of a second and 90 kB."""
_WORST_FIRST = ("error", "failed", "warning", "passed", "reported")


class _Topic(NamedTuple):
    id: FindingId
    title: str
    counts: list[tuple[str, int]]


def to_html(result: CheckResult) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from .plots import plots_for

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    )
    environment.filters["typeset"] = _typeset
    models = wording.worst_first(result)
    drawable = [model for model in models if model.result is not None]
    return environment.get_template("report.html").render(
        result=result,
        status=("passed", "failed", "error")[result.exit_code],
        models=models,
        plotted=drawable[:MOST_PLOTTED],
        unplotted=drawable[MOST_PLOTTED:],
        checked=_checked(result),
        gaps=_gaps(result),
        command=[shlex.quote(word) for word in result.command or ()],
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        versions=versions(),
        topics=_TOPICS,
        wording=wording,
        facts=facts,
        figures=figures,
        plots_for=plots_for,
    )


def _typeset(text: str) -> str:
    """Escape a sentence, and then set the subscripts, powers, commands and flags of our own wording."""
    from markupsafe import Markup, escape

    markup = str(escape(printable(text)))
    for pattern, replacement in _TYPESETTING.items():
        markup = re.sub(pattern, replacement, markup)
    return Markup(markup)


def _checked(result: CheckResult) -> list[_Topic]:
    """Each kind of check, with how many models it ended in each way for."""
    counts = Counter((finding.id, finding.status) for model in result.models for finding in model.findings)
    topics = [
        _Topic(
            name, title, [(status, counts[name, status]) for status in _WORST_FIRST if counts[name, status]]
        )
        for name, title in _TOPICS.items()
    ]
    return [topic for topic in topics if topic.counts]


def _gaps(result: CheckResult) -> list[str]:
    total = sum(model.result is not None for model in result.models)
    counts = Counter(gap for model in result.models for gap in wording.not_covered(model))
    gaps = [gap if count == total else f"{gap} ({count} of {total} models)" for gap, count in counts.items()]
    if unread := len(result.models) - total:
        gaps.insert(0, f"{wording.counted(unread, 'model')} that could not be checked.")
    return gaps
