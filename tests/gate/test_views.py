import base64
import json
import os
import re
import shutil
import subprocess
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gate_models import elman, measurements, model_that_is
from markdown_it import MarkdownIt

from rnncert.certify.gate.checking import check
from rnncert.models import Box
from rnncert.reports import assert_certified, to_html, to_json, to_junit, to_markdown, to_text
from rnncert.reports.strict_json import strict_json

VERDICTS = ["proved", "statistical", "refuted", "unknown"]
NAME = '<img src=x onerror=a()>|*b* [c](d) `e` $\\f$ &lt; www.g.example ]]> {{7*7}} "水\x1b\n# h'
SHOWN = NAME.replace("\x1b", r"\x1b").replace("\n", r"\n")


@cache
def result_for(kind):
    if kind in VERDICTS:
        return check(model_that_is(kind).with_info(path=f"{kind}.onnx"), "-1:1", require="statistical")
    model = elman([[1.0]], [[0.5]], name=NAME).with_info(
        path=NAME, part=NAME, input_names=(NAME,), output_names=("$\\x$<b>水",), assumptions=(NAME,)
    )
    data = dict(zip(("u", "$\\y$<i>"), measurements(model).values(), strict=True))
    columns = {"inputs": "u", "outputs": "$\\y$<i>", "min_fit": 80}
    limits = {"safe_outputs": "-0.5:inf", "nmpc_q": 1, "nmpc_r": 1, "nmpc_s": 2, "nmpc_m": 9}
    return check([model, "<gone>.onnx"], "-1:1", data=data, policy=False, **columns, **limits)


@cache
def html_for(kind):
    return to_html(result_for(kind))


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]


@pytest.mark.parametrize(
    ("kind", "plots"),
    [
        ("proved", ["decay", "residual_terms", "horizon"]),
        ("statistical", ["decay", "residual_terms", "horizon"]),
        ("refuted", ["counterexample", "residual_terms"]),
        ("unknown", ["decay", "residual_terms"]),
        ("everything", ["decay", "prediction", "reachable", "residual_terms", "horizon"]),
    ],
)
def test_the_report_holds_its_plots_and_needs_nothing_else(kind, plots):
    page = Page(html_for(kind))
    assert page.values("data-plot") == plots
    assert all(link.startswith("#") for link in page.values("href"))
    assert len(page.values("src")) == len(plots)
    for source in page.values("src"):
        picture = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert {element.tag.split("}")[1] for element in picture.iter()}.isdisjoint(
            {"b", "i", "img", "script"}
        )
    assert result_for(kind).models[0].result.model.digest in page.text
    assert "conformity with no standard" in page.text


def test_names_stay_text_in_html():
    page = Page(html_for("everything"))
    assert f"{SHOWN} (only the part {SHOWN})" in page.text
    assert "<gone>.onnx" in page.text
    assert not page.values("onerror")
    assert {tag for tag, _ in page.tags}.isdisjoint({"script", "b", "i", "gone"})


def test_names_stay_text_in_markdown():
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = Page(renderer.render(to_markdown(result_for("everything"))))
    assert f"{SHOWN} (only the part {SHOWN})" in page.text
    structure = {"h2", "h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    assert {tag for tag, _ in page.tags} == structure


def test_names_stay_on_their_line_in_text():
    text = to_text(result_for("everything"))
    assert "\x1b" not in text
    assert "\n# h" not in text
    assert "Only a part was checked" in text.splitlines()[0]


def test_names_stay_on_their_line_in_reach_and_design():
    checked = result_for("everything").models[0]
    for text in (to_text(checked.reach), to_text(checked.design)):
        assert f"{SHOWN} (only the part {SHOWN})" in text.splitlines()[0]
        assert "\n# h" not in text


def test_junit_has_a_case_for_each_check():
    root = ElementTree.fromstring(to_junit(result_for("everything")).encode())
    assert root[0].get("name").startswith(SHOWN)
    assert {case.get("name"): case[0].tag for case in root.iter("testcase")} == {
        "stability": "system-out",
        "fit": "system-out",
        "data-inside": "system-out",
        "data-coverage": "system-out",
        "safe-outputs": "failure",
        "nmpc-design": "system-out",
        "read": "error",
    }
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["7", "1", "1", "0"]


@pytest.mark.parametrize("verdict", VERDICTS)
@pytest.mark.parametrize("view", [to_text, to_markdown, to_junit])
def test_every_view_gives_the_verdict_and_says_that_accuracy_was_not_checked(view, verdict):
    text = view(result_for(verdict))
    assert f"{verdict}:" in text.lower()
    assert "Accuracy was not checked" in text


def test_nothing_accepts_unknown():
    assert (result_for("unknown").verdict, result_for("unknown").exit_code) == ("unknown", 1)


def test_json_is_strict():
    entry = json.loads(to_json(result_for("everything")), parse_constant=pytest.fail)["models"][0]
    assert entry["path"] == NAME
    assert entry["reach"]["safe_outputs"] == [[-0.5, None]]
    assert entry["reach"]["violation"]["value"] < -0.5
    document = {"a": np.array([np.nan, 1]), "b": Box([-np.inf], [0]), "c": Path("x"), "d": np.bool_(True)}
    assert json.loads(strict_json(document)) == {"a": [None, 1], "b": [[None, 0]], "c": "x", "d": True}


def test_the_assertion_helper():
    assert assert_certified(elman([[1.0]], [[0.5]]), (-1, 1), max_lambda=0.6).verdict == "proved"
    with pytest.raises(AssertionError, match=r"REFUTED(.|\n)*two equilibria"):
        assert_certified(model_that_is("refuted"), (-1, 1))


# The page itself may run no script, so it is measured from outside, as on a laptop and on a phone.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify([...frames_].map(frame => {
  const page = frame.contentDocument, bottom = id => page.getElementById(id).getBoundingClientRect().bottom;
  return {
    first_screen: Math.max(...["outcome", "checked", "not-covered"].map(bottom)) <= frame.clientHeight,
    fits: [page.documentElement, ...page.querySelectorAll("#summary")]
      .every(part => part.scrollWidth <= part.clientWidth),
    drawn: [...page.images].every(image => image.naturalWidth > 0),
    summary: page.getElementById("summary").innerText,
  };
}))</script>"""


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return lambda *more: (
        subprocess.run(
            [program, *flags, *more], capture_output=True, encoding="utf-8", timeout=120, check=True
        ).stdout
    )


def test_the_first_screen_in_a_browser(browser, tmp_path):
    kinds = [*VERDICTS, "everything"]
    for kind in kinds:
        Path(f"{kind}.html").write_text(html_for(kind), encoding="utf-8")
    frames = "".join(
        f'<iframe id="frames_" src="{kind}.html" width="{width}" height="720"></iframe>'
        for width in (1280, 360)
        for kind in kinds
    )
    Path("all.html").write_text(f'<meta charset="utf-8"><body>{frames}{MEASURE}', encoding="utf-8")
    dump = browser("--allow-file-access-from-files", "--dump-dom", (tmp_path / "all.html").as_uri())
    measured = json.loads(Page(dump).text)
    pages, phones = dict(zip(kinds, measured, strict=False)), measured[len(kinds) :]
    assert [phone["fits"] for phone in phones] == [True] * len(kinds)
    for kind, page in pages.items():
        assert (page["first_screen"], page["fits"], page["drawn"]) == (True, True, True), kind
        assert ("Accuracy was not checked" in page["summary"]) == (kind in VERDICTS)
    for verdict, outcome in zip(VERDICTS, ("PASSED", "PASSED", "FAILED", "FAILED"), strict=True):
        assert re.search(rf"{outcome}: .*\s+{verdict} {verdict}\.onnx", pages[verdict]["summary"])
    assert SHOWN in pages["everything"]["summary"]


def test_the_report_prints_on_a_few_pages(browser, tmp_path):
    Path("report.html").write_text(html_for("proved"), encoding="utf-8")
    browser(f"--print-to-pdf={tmp_path / 'report.pdf'}", (tmp_path / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", Path("report.pdf").read_bytes())) <= 4
