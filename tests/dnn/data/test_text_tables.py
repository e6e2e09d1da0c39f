import contextlib
import gzip
import random

import numpy as np
import pytest

from dnn.data import Variable
from dnn.data.events import EventReader, Request
from dnn.data.tables import TextOptions, open_tables, text

HEADER = "mass,pt,label"
ROWS = ["1250.5,-2.25,g", "3.5,0.125,h", "7,4e-3,g", "-8.75,16,h"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
EXPECTED = [[1250.5, -2.25], [3.5, 0.125], [7, 0.004], [-8.75, 16]]
SEMICOLONS = CLEAN.replace(",", ";")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": each_line(lambda line: "".join(f"{cell:>9}" for cell in line.split(","))),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "grouped digits": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "typeset minus": CLEAN.replace(",-", ",\u2212"),
    "titles": "Run 7\nexported,2024,\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "units": CLEAN.replace("label\n", "label\nGeV,GeV,\n"),
    "comments": "# made by hand\n" + CLEAN.replace("7,", "# a,b,c\n7,"),
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("7,", ",,\n \n7,") + "\n\n",
    "trailing separators": HEADER + "\n" + "".join(row + ",\n" for row in ROWS),
    "row index": "," + HEADER + "\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS)),
    "line break in a cell": HEADER + ",note\n" + "".join(row + ',"a,\n\n""b"""\n' for row in ROWS),
    "inch mark": HEADER + ",note\n" + "".join(row + ',5" disk\n' for row in ROWS),
}


def table_of(tmp_path, content, name="events.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_tables(tmp_path / name, TextOptions(**options))[0]


def read(table, features=("mass", "pt"), **request):
    batches = list(EventReader(table, Request(list(map(Variable, features)), **request)).batches())
    return np.concatenate([batch.x[batch.usable] for batch in batches]).tolist(), batches


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    x, [batch] = read(table_of(tmp_path, FORMS[form]), targets=[Variable("label")], text_labels=True)
    assert x == EXPECTED
    assert batch.y.tolist() == list("ghgh")


def test_other_encodings_and_gzip(tmp_path):
    assert read(table_of(tmp_path, gzip.compress(CLEAN.encode()), "events.csv.gz"))[0] == EXPECTED
    for encoding in ("utf-16", "cp1252"):
        content = CLEAN.replace("label", "µ").encode(encoding)
        with pytest.raises(ValueError, match=f"--encoding {encoding}"):
            table_of(tmp_path, content)
        assert read(table_of(tmp_path, content, encoding=encoding))[0] == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("3.5", ""), r"events.csv, line 3: column 'mass' is empty; --missing skip"),
        ("Title\n\n" + CLEAN.replace("16", "16 GeV"), r"line 7: column 'pt' holds '16 GeV'"),
        (CLEAN.replace("1250.5", "#N/A"), r"line 2: column 'mass' holds '#N/A'"),
        ("mass,pt\n1,2\n3,x\n4,5\n", r"line 3: column 'pt' holds 'x'"),
        ("mass,pt\nNA,NA\n3,1\n4,5\n", r"line 2: column 'mass' holds 'NA'"),
        ("mass;pt\n1,250;2\n3,500;4\n", r"line 2: column 'mass' holds '1,250'.*--decimal"),
        (CLEAN.replace("7,", "7,5,"), r"line 4: 4 cells where the table has 3"),
        (CLEAN.replace("7,", ""), r"line 4: 2 cells where the table has 3"),
        (CLEAN.replace(",h\n7", ',"h\n7'), r"line 3: a quotation mark is never closed"),
        ("mass,pt,c\n" + "1,2,3\n" * 2 + "1,2,3,4\n" * 50, r"line 4: 4 cells, but the header has 3"),
        ("mass,pt\nx,y\n1,2\n3,4\n", r"lines 1 and 2 both look like the header"),
        ("name,mass,pt\na,1,2\nb,3,4\nTotal,4,6\n", r"line 4: a row of totals"),
        ("mass,mass,pt\n1,2,3\n4,5,6\n", r"more than one column named 'mass'"),
        (HEADER + "\n", r"no rows"),
        ("", r"is empty"),
    ],
)
def test_faults_are_located(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(table_of(tmp_path, content))


def test_a_faulty_first_row_is_not_a_header(tmp_path):
    with pytest.raises(ValueError, match="line 1: column 'column1' holds 'x'"):
        read(table_of(tmp_path, "1,x,2\n" + "1,2,3\n" * 9), ["column1"])


def test_options_settle_what_is_unclear(tmp_path):
    content = "mass;pt\n1,250;2\n3,500;\n"
    assert read(table_of(tmp_path, content, decimal=","), missing=-1)[0] == [[1.25, 2], [3.5, -1]]
    assert read(table_of(tmp_path, content, decimal="."), missing="skip")[0] == [[1250, 2]]
    assert list(table_of(tmp_path, "x\n400,500\n1,2\n", skip_lines=1, header=True).columns) == ["400", "500"]


def test_a_cut_hides_faults_only_in_rows_that_it_surely_rejects(tmp_path):
    table = table_of(tmp_path, CLEAN.replace("3.5", ""))
    assert read(table, cut='label == "g"')[0] == EXPECTED[::2]
    with pytest.raises(ValueError, match="line 3: column 'mass' is empty"):
        read(table, ["pt"], cut="mass > 0")


def test_pieces_keep_their_order_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_ROWS", 700)
    rows = "mass,pt\n" + "".join(f"{i},true\n" for i in range(2000))
    x, batches = read(table_of(tmp_path, rows))
    assert (x, len(batches)) == ([[i, 1] for i in range(2000)], 3)
    with pytest.raises(ValueError, match="line 2003: column 'pt' holds 'x'"):
        read(table_of(tmp_path, rows + "\n1,x\n"))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(ValueError, match="longer than"):
        table_of(tmp_path, "1," * text.MAX_LINE)


def test_fuzzed_files_give_all_their_rows_or_a_value_error(tmp_path):
    rng, opened = random.Random(0), 0
    for _ in range(120):
        content = list(rng.choice(list(FORMS.values())))
        for _ in range(rng.randrange(1, 6)):
            content[rng.randrange(len(content))] = rng.choice([*',;\t "\r\n#\0.1x|', ""])
        with contextlib.suppress(ValueError):
            table = table_of(tmp_path, "".join(content))
            chunks = list(table.chunks(list(table.columns)))
            assert all(len(values) == table.count() for chunk in chunks for values in chunk.values.values())
            opened += 1
    assert opened > 20
