import datetime

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from rnncert.models import InputError
from rnncert.models.data import read_signals
from rnncert.models.tables import plain
from rnncert.models.tables.writing import csv_text

CLEAN = "time,u,y\n0,0.5,1.25\n0.5,-0.75,1200.5\n1,2,1.5\n"
U, Y = np.array([0.5, -0.75, 2]), np.array([1.25, 1200.5, 1.5])


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, inputs="u", outputs="y", **keywords):
        (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_signals(tmp_path / "log.csv", inputs, outputs, **keywords)

    return write_and_read


def assert_clean(data, count=1, sample_time=0.5):
    assert [(e.inputs.tolist(), e.outputs.tolist()) for e in data.experiments] == [
        (U[:, None].tolist(), Y[:, None].tolist())
    ] * count
    assert data.sample_time == sample_time


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ,\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("\n0.5", "\n\n  \n,,\n0.5"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\xa0200"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("-0.75", '"-0,75"').replace(",0.5,", ',"0,5",'),
        "Tank test; run 3\nRate,2\n\n" + CLEAN,
        CLEAN.replace("y\n", "y\ns,V,m\n"),
        CLEAN.replace("time,u,y", "Time (s), U [V], Y (°C)").encode("cp1252"),
        "note,y,u,time_ms\nok,1.25,0.5,0\n,1200.5,-0.75,500\nn/a,1.5,2,1000\n",
        "u,y,time\n0.5,1.25,23:59:59.5\n-0.75,1200.5,00:00:00\n2,1.5,00:00:00.5\n",
        CLEAN.replace(",", ",\t"),
        "%" + CLEAN,
        "# y as a function of u\n# " + CLEAN.replace(",", " "),
        CLEAN.replace("\n0.5", "\n# valve, opened\n0.5") + "# stopped\n",
        CLEAN.replace("time,u,y", 'time,"u\n(V)","y\n(m)"'),
        "time,u,y\n(ms),1/s,-\n,Smp,Avg\n0,0.5,1.25\n500,-0.75,1200.5\n1000,2,1.5\n",
        "u,y,Ts,note\n0.5,1.25,0.5,a;b\n-0.75,1200.5,,c;d\n2,1.5,,e;f\n",
        "u,y,Ts,mode\n0.5,1.25,0.5,max\n-0.75,1200.5,,min\n2,1.5,,max\n",
        "u,y,Ts,spare\n0.5,1.25,0.5,1\n-0.75,1200.5,,\n2,1.5,,1\n",
        "u,y,longer,Ts\n0.5,1.25,1,0.5\n-0.75,1200.5,1,\n2,1.5,1,\n,,1,\n",
    ],
)
def test_text_as_people_save_it(read, text):
    assert_clean(read(text))


def test_numbers_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=(300, 2)) * [1e-20, 1]
    (experiment,) = read(pd.DataFrame(values, columns=["u", "y"]).to_csv()).experiments
    assert np.array_equal(np.hstack([experiment.inputs, experiment.outputs]), values)


@pytest.mark.parametrize("names", [("=a", "-b"), ("2", "1")])
def test_names_that_were_written_as_text_are_found_again(read, names):
    assert_clean(read(csv_text(names, np.column_stack([U, Y])), *names), sample_time=None)


def test_a_decimal_comma_far_down_the_file(read):
    assert read("u;y\n" + "1;2\n" * 300 + "0,5;3\n").experiments[0].inputs[-1] == 0.5


def test_a_single_column_with_decimal_commas_needs_a_name(read):
    assert read("u\n0,5\n2\n-1,25\n", outputs=()).experiments[0].inputs.tolist() == [[0.5], [2], [-1.25]]
    with pytest.raises(InputError, match="one number with a decimal comma"):
        read("0,5\n2\n-1,25\n", "1", ())


@pytest.mark.parametrize("separator", ["\t", "; ", ", ", ","])
def test_spaces_within_cells_do_not_separate_them(read, separator):
    rows = [f"3 Jan 2024 10:00:0{step}{separator}{u}\n" for step, u in enumerate(U)]
    for header, name in [(f"time{separator}u (m 3)\n", "u"), ("", "2")]:
        assert read(header + "".join(rows), name, ()).experiments[0].inputs.ravel().tolist() == U.tolist()


def test_columns_by_number_with_and_without_a_header(read):
    assert_clean(read(CLEAN, "2", "3"))
    assert_clean(read(CLEAN.partition("\n")[2], "2", "3"), sample_time=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-0.75", ""), 'log.csv: Row 3 of the column "u" has no value'),
        ("Title\n\n" + CLEAN.replace("1.5", "NaN"), 'Row 6 of the column "y" holds "NaN"'),
        (CLEAN.replace("0,0.5,1.25", "n/a,n/a,n/a"), 'Row 2 of the column "u"'),
        (CLEAN.replace("1.25", "inf"), 'Row 2 of the column "y" holds "inf"'),
        (CLEAN.replace("1.25", "high"), '"high", which is not a number'),
        (CLEAN + "1.5,,\n", 'Row 5 of the column "u" has no value'),
        (CLEAN + "2,1,1\n2.5,1,1\n", 'from row 4 to row 5 of the column "time" is 1, where most are 0.5'),
        (CLEAN + "1,1,1\n", "does not advance from row 4 to row 5"),
        ("u,y\n1,2\n1,3\n", '"u" is constant'),
        ("u\ty\n1,200\t2\n3\t4\n", "decimal mark is unclear"),
        ("u,y\n0,5,1,5\n", "Row 2 has more cells"),
        ("u,y\n" + "1,2\n" * 300 + "0,5,1,5,7,7\n", "Row 302 has more cells"),
        ("u y z\n1 2 3\n4 6\n7 8 9\n", "Row 3 has fewer cells"),
        ("a,u,y,z\n1,2,3,4\n2,3,4\n3,4,5,6\n", "Row 3 has fewer cells"),
        ("k,u,y\n1,1,2\n2,3,4\n\nAverage,2,3\n", 'Row 5 is marked "Average"'),
        ("u;y\n987;1\n1.234;2\n", 'Row 3 of the column "u" holds "1.234", whose decimal mark is unclear'),
        ("u,y\n1,2\n#N/A,3\n", 'Row 3 of the column "u" holds "#N/A"'),
        ("# y against u\n# t u y\n0 1 2\n1 2 3\n", "Row 1 and row 2 could each be the header"),
        ("u,y,y\n1,2,3\n", "could mean any"),
        (CLEAN.replace("y", "level"), 'no column "y". Choose among "time", "u", "level"'),
        ("u,y\n", "no values"),
        ("0,1\n5,6\n", "data or numbered column names"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("u,y,trial\n1,2,a\n3,4,b\n5,6,a\n", "Row 4 returns to an earlier"),
    ],
)
def test_faults_are_named_by_row_and_column(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_empty_row_of_a_single_column_is_a_missing_value(read):
    assert len(read("u\n1\n2\n\n", outputs=()).experiments[0].inputs) == 2
    with pytest.raises(InputError, match="Row 3"):
        read("u\n1\n\n2\n", outputs=())


@pytest.mark.parametrize("marks", [",.", ";,", " ."])
def test_a_large_file_is_read_in_blocks(read, monkeypatch, marks):
    monkeypatch.setattr(plain, "_SMALL_BYTES", 100)
    monkeypatch.setattr(plain, "_BLOCK_BYTES", 100)
    values = np.random.default_rng(0).normal(size=(60, 2)).round(5)
    text = csv_text("uy", values).translate(str.maketrans(",.", marks))
    assert np.array_equal(plain.plain_columns(text[4:].encode(), *marks), values.T)
    lines = text.splitlines(keepends=True)
    for row in range(30, 38):  # One of them starts a block.
        for fault in (marks[0].join("123"), "1"):
            with pytest.raises(InputError, match=f"Row {row + 1} "):
                read("".join([*lines[:row], fault + "\n", *lines[row:]]))


def test_what_is_written_reads_back_exactly():
    values = np.random.default_rng(0).normal(size=(30_000, 2)) * [1e-300, 1e20]
    values[0] = np.nan, -np.inf
    lines = csv_text("kuy", values, range(len(values))).splitlines()
    np.testing.assert_array_equal(np.loadtxt(lines[1:], delimiter=","), np.c_[range(len(values)), values])


def test_long_lines_and_long_cells(read):
    names = ",".join(f"{'sensor ' * 10}{index}" for index in range(2000))
    assert len(read(f"u,y,{names}\n1,2{',0' * 2000}\n3,4{',0' * 2000}\n").experiments[0].inputs) == 2
    with pytest.raises(InputError, match="Row 3"):
        read("u,y\n1,2\n" + "1" * 100_000 + "x,3\n")
    with pytest.raises(InputError, match="one row for each sample"):
        read("5," * 20_000)


def test_a_masked_sample_is_missing():
    with pytest.raises(InputError, match="Row 3"):
        read_signals({"u": np.ma.masked_greater(U, 1)}, "u")


def test_a_constant_column_can_be_allowed(read):
    assert read("u,y\n1,2\n1,3\n", allow_constant=True).experiments[0].inputs.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("name", "stamps", "sample_time"),
    [
        ("time", [0, 1.02, 1.99, 3], 1),
        ("time", [0, 0.03, 0.07, 0.1], 0.1 / 3),
        ("Time (min)", [0, 2, 4, 6], 120),
        ("Time in hrs", [0, 2, 4, 6], 7200),
        ("time", ["23:50", "23:55", "00:00", "00:05"], 300),
        ("time (mm:ss)", ["23:50", "23:55", "24:00", "24:05"], 5),
        ("time", ["59:59.0", "59:59.5", "00:00.0", "00:00.5"], 0.5),
        ("Time", ["0 sec", "0.1 sec", "0.2 sec", "0.3 sec"], 0.1),
        ("time", [f"{day} Jan 2024 10:00" for day in range(1, 5)], 86400),
        ("date", range(45000, 45004), 86400),
        ("timestamp", [1_700_000_000_000 + 10 * step for step in range(4)], 0.01),
        ("t", [0, 2, 4, 6], 2),
        ("T", [20, 25, 27, 27.5], None),
        ("date", ["01/02/2024", "02/02/2024", "03/02/2024", "04/02/2024"], 86400),
        ("timestamp", [f"2024-03-31T0{hour}:00+0{hour // 3}:00" for hour in (0, 1, 2, 4)], 3600),
        ("time", [45000 + step / 1440 for step in range(4)], 60),
    ],
)
def test_sample_times(read, name, stamps, sample_time):
    text = pd.DataFrame({name: stamps, "u": range(4), "y": range(4)}).to_csv(index=False)
    assert read(text).sample_time == (sample_time and pytest.approx(sample_time, rel=1e-6))


@pytest.mark.parametrize("style", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"])
def test_the_order_of_day_and_month_may_show_only_in_the_last_row(style):
    stamps = pd.date_range(end="2024-03-05", periods=2502, freq="2s").strftime(style)
    assert read_signals(pd.DataFrame({"time": stamps, "u": range(2502)}), "u").sample_time == 2


def test_experiments_within_a_file(read):
    rows = CLEAN.partition("\n")[2]
    assert_clean(read(CLEAN + rows), 2)
    labelled = pd.DataFrame({"experiment": list("aaabbb"), "u": [*U, *U], "y": [*Y, *Y]})
    assert_clean(read_signals(labelled, "u", "y"), 2, None)


def test_several_sources_must_share_a_sample_time():
    frame = pd.DataFrame({"u": U, "y": Y}, index=pd.date_range("2024", periods=3, freq="500ms"))
    assert_clean(read_signals([frame, {"u": U, "y": list(Y)}], ["u"], ["y"]), 2)
    with pytest.raises(InputError, match=r"0\.5 in table 1, but 2 in table 2"):
        read_signals([frame, {"u": U, "y": Y, "Ts": 2}], "u", "y")


def test_a_missing_row_of_a_frame_is_not_dropped():
    with pytest.raises(InputError, match="Row 3"):
        read_signals(pd.DataFrame({"u": [1, 2, None], "y": pd.array([1, 2, None], "Int64")}), "u", "y")


def test_a_workbook_with_notes_and_two_runs(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Measured on the small tank"])
    for title in ("first", "second"):
        sheet = book.create_sheet(title)
        for row in [["Run", 3], [], [None, "Time", "U", "Y"]]:
            sheet.append(row)
        for step, (u, y) in enumerate(zip(U, Y, strict=True)):
            sheet.append([None, datetime.time(9, 0, 5 * step), u, str(y)])
    book.save(tmp_path / "log.xlsx")
    assert_clean(read_signals(tmp_path / "log.xlsx", "u", "y"), 2, 5)
    book["second"]["C5"] = None
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match='sheet "second": Row 5 of the column "U"'):
        read_signals(tmp_path / "log.xlsx", "u", "y")


def simulink(label, values):
    return {"values": values[:, None], "dimensions": 1, "label": label}


def cell_array(*items):
    cells = np.empty(len(items), dtype=object)
    cells[:] = items
    return cells


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"u": U, "y": Y[:, None], "Ts": 0.5, "title": "tank"}, 1),
        ({"u": U[None, None], "y": Y, "tout": [0, 0.5, 1]}, 1),
        ({"out": {"time": [0, 0.5, 1], "signals": [simulink("u", U), simulink("y", Y)]}}, 1),
        ({"log": {"u": U, "y": Y, "t": [0, 0.5, 1]}}, 1),
        ({"u": cell_array(U, U), "y": cell_array(Y, Y), "Ts": 0.5}, 2),
        ({"runs": [{"u": U, "y": Y, "Ts": 0.5}] * 2}, 2),
        ({"U_train": U, "Y_train": Y, "U_test": U, "Y_test": Y, "U_max": 2, "Ts": 0.5}, 2),
        ({"u": np.stack([U, U])[..., None], "y": np.stack([Y, Y])[..., None], "Ts": 0.5}, 2),
    ],
)
def test_matlab_layouts(tmp_path, variables, count):
    savemat(tmp_path / "log.mat", variables, do_compression=True)
    assert_clean(read_signals(tmp_path / "log.mat", "u", "y"), count)


def test_matlab_version_73(tmp_path):
    with h5py.File(tmp_path / "log.mat", "w", userblock_size=512) as file:
        for name, values in {"log/u": U[None], "log/y": Y[:, None], "Ts": [[0.5]]}.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "log.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_clean(read_signals(tmp_path / "log.mat", "u", "y"))


def test_a_matrix_gives_all_its_columns_or_one(tmp_path):
    np.savez(tmp_path / "log.npz", signals=np.stack([U, Y]), short=U[:2], cube=np.ones((9, 2, 2)))
    assert read_signals(tmp_path / "log.npz", "signals").input_names == ("signals[1]", "signals[2]")
    assert_clean(read_signals(tmp_path / "log.npz", "signals[1]", "signals[2]"), sample_time=None)
    for name, message in [("short", "differ in length"), ("cube", "which axis"), ("signals", "named twice")]:
        with pytest.raises(InputError, match=message):
            read_signals(tmp_path / "log.npz", "signals", name)


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "log.npz", u=cell_array(U, U[:2]))
    with pytest.raises(InputError, match="pickled"):
        read_signals(tmp_path / "log.npz", "u")
