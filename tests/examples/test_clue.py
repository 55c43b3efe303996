import csv
from pathlib import Path

import numpy as np
import pytest

import clue
import clue_files
import offload as ol

SCRIPT = Path(clue.__file__)
POINTS = [[1.5, -2, 3], [4, 5.25, 6]]


def test_with_no_arguments_it_checks_itself(command):
    assert "matches plain NumPy" in command(SCRIPT).stdout


def test_the_output_has_a_row_for_each_point_in_order(command, tmp_path):
    (tmp_path / "in.csv").write_text("x,y,weight\n50,50,1\n0,0,9\n9,9,20\n0.5,0,8\n")
    command(SCRIPT, "in.csv", "--dc", 1, "--rhoc", 10, "--on", "serial", "-o", "out.csv")
    with open(tmp_path / "out.csv") as file:
        rows = [(row["x"], row["cluster"]) for row in csv.DictReader(file)]
    assert rows == [("50.0", "-1"), ("0.0", "0"), ("9.0", "1"), ("0.5", "0")]


def test_it_plots(command, tmp_path):
    command(SCRIPT, "--plot", "out.png", MPLCONFIGDIR=tmp_path)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("dc", "dm"), [(1, 1), (1, 3), (2.5, 0.5), (1e9, 1e-9)])
@pytest.mark.parametrize("layout", ["lattice", "line", "one place", "far apart"])
def test_ties_and_odd_layouts_follow_the_rule(layout, dc, dm):
    x, y, weight = np.random.default_rng(0).integers(1, 25, (3, 400)).astype(np.float32)
    x, y = {
        "lattice": (x, y),
        "line": (x * y / 4, 0 * y),
        "one place": (0 * x, 0 * y),
        "far apart": (x + 1e6 * (y > 12), y),
    }[layout]
    rule = (clue.Points(x, y, weight % 3), dc, 3, dm)
    assert (clue.clue(*rule, ol.device()) == clue.clue_in_numpy(*rule)).all()


@pytest.mark.parametrize(
    "data",
    [
        b"1.5,-2,3\n4,5.25,6",
        b"\xef\xbb\xbfX,Y,Weight\r\n1.5,-2,3\r\n\r\n4,5.25,6\r\n,,\r\n",
        b"sep=;\nx;y;weight\n1,5;-2;3\n4;5,25;6\n",
        "x\ty\tweight\n1.5\t-2\t3\n4\t5.25\t6\n".encode("utf-16"),
        b'# run 7\n"id","energy","y [cm]","x [cm]"\n"caf\xe9",3,-2,1.5\nb,6,5.25,4\n',
        "x\ty\tweight\n1.5\t-2\t3\n4\t5.25\t6\n".encode("utf-16-le"),
        "x\ty\tweight\n1.5\t\u22122\t3\n4\t5.25\t6\n\x1a".encode("utf-16-be"),
        "x [µm];y [µm];weight\n1,5\xa0;-2;3\n4;\xa05,25;6\n".encode("cp1252"),
        "x [µm];y [µm];weight\n1,5\xa0;-2;3\n4;\xa05,25;6\n".encode(),
        b"  1.5e0   -2   3\r  4  5.25  6\r",
    ],
)
def test_csv_as_people_save_it(data, tmp_path):
    (tmp_path / "in.csv").write_bytes(data)
    assert np.transpose(clue_files.read_points(tmp_path / "in.csv")).tolist() == POINTS


@pytest.mark.parametrize(
    ("header", "remark"),
    [
        ("x,y,z,weight", "column 'z' left out"),
        ("x0,x1,x2,weight", "column 'x2' left out"),
        ("x1,x2,x3,weight", "column 'x3' left out"),
        ("x,y,energy,weight", "column 'energy' left out"),
        (",x,y,weight", "column 1 left out"),
        ("px,py,charge", "column 'charge' is taken as weight"),
        ("x,y,weight", None),
    ],
)
def test_no_column_is_dropped_or_guessed_in_silence(header, remark, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(f"{header}\n1{',2' * header.count(',')}\n")
    clue_files.read_points(tmp_path / "in.csv")
    said = capsys.readouterr().err
    assert remark in said if remark else not said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no points found"),
        ("x,y,Z [cm],weight\n0,0,0,1\n0,0,90,1\n", "is a third axis"),
        ("x0,x1,x2,weight\n0,0,0,1\n0,0,90,1\n", "'x2' is a third axis"),
        ("x,y,layer,weight\n0,0,0,1\n0,0,1,1\n", "'layer' is a third axis"),
        ("px,py,pz\n1,2,3\n", "'pz' is a third axis"),
        ("x,y,weight\n1,2,3\n4,oops,6\n", "line 3, column 'y', is 'oops'"),
        ("x,y,weight\n1,2,3\n4,5\n", "line 3, column 'weight', is empty"),
        ("x,y,weight\n1,2,3\n#N/A,5,6\n", "line 3, column 'x', is '#N/A'"),
        ("#DIV/0!;#REF!;3\n1;2;3\n", "line 1, column 1, is '#DIV/0!'"),
        ("x,y,weight\n1,nan,3\n", "not a finite float32"),
        ("x,y,weight\n1,5,2,5,3\n", "decimal marks"),
        ("x;y;weight\n1,500;2;3\n", "thousands"),
    ],
)
def test_bad_csv_is_refused_with_its_line(text, message, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(clue_files.BadInput, match=message):
        clue_files.read_points(tmp_path / "in.csv")


@pytest.mark.parametrize("words", [["missing.csv"], ["--dc", "0"], ["--on", "hots"]])
def test_bad_arguments_end_with_status_2(command, words):
    assert "Traceback" not in command(SCRIPT, *words, status=2).stderr
