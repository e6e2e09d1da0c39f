"""Absurd and damaged input is refused at once, in little memory, and always with a ValueError."""

import os
import random
import re
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import dnn
from dnn.formats.tmva import Booking, document, parse_layout
from tests.dnn.formats.tmva import cases

ROUNDS = int(os.environ.get("ARCHNET_FUZZ_ROUNDS", "1"))
JUNK = [
    "",
    "0",
    "-1",
    "1",
    "2",
    "3",
    "0.5",
    "1e9",
    "99999",
    "1e400",
    "9" * 400,
    "nan",
    "N",
    "x",
    "(",
    "|",
    ",",
    "=",
    ":",
    "<",
    "é",
]
START = '<MethodSetup Method="DL::DL">'


@contextmanager
def refused_cheaply(message, megabytes=16):
    tracemalloc.start()
    try:
        start = time.process_time()
        with pytest.raises(ValueError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
        assert time.process_time() - start < 5
    finally:
        tracemalloc.stop()


def laughs():
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    return f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]>{START}&e9;</MethodSetup>'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (laughs, "entities"),
        (lambda: f'<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]>{START}&e;</MethodSetup>', "entities"),
        (lambda: START + "<a>" * 10**6, "nested beyond"),
        (lambda: START + '<a b="' + "c" * 10**7, "a tag or comment exceeds"),
        (lambda: START.replace("DL", "BDT") + "<Node/>" * 10**6, "method 'BDT'"),
        (lambda: "", "empty"),
        (lambda: "\0" * 100, "not well-formed"),
        (lambda: '<?xml version="1.0" encoding="x"?>' + START, "not well-formed"),
    ],
)
def test_absurd_documents(content, message, tmp_path):
    (path := tmp_path / "net.xml").write_text(content())
    with refused_cheaply(message):
        dnn.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on a process's data")
def test_the_largest_refusals_fit_under_a_memory_cap(tmp_path):
    attributes = " ".join(f'a{i}="value"' for i in range(1000))
    (elements := tmp_path / "elements.xml").write_text(START + "<a/>" * 10**6)
    (wide := tmp_path / "wide.xml").write_text(START + f"<a {attributes}/>" * 3000)
    numbers = cases.weight_file("dense_ftanh", tmp_path, ("</Biases>", "1 " * 4 * 10**7 + "</Biases>"))
    script = (
        "import resource, sys, dnn.formats.tmva\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))\n"
        "for path in sys.argv[1:]:\n"
        "    try: dnn.load(path)\n"
        "    except ValueError as error: print(error)"
    )
    command, one_thread = (
        [sys.executable, "-c", script, elements, wide, numbers],
        {"OPENBLAS_NUM_THREADS": "1"},
    )
    run = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | one_thread,
        cwd=Path(dnn.__file__).parents[1],
    )
    assert re.fullmatch(
        "(.*500000 elements and 2000000 attributes\n){2}.*too many numbers.*\n", run.stdout
    ), run.stderr


def test_too_large_a_file(tmp_path):
    (path := tmp_path / "net.xml").touch()
    os.truncate(path, document.MAX_FILE_BYTES + 1)
    with refused_cheaply("the limit is"):
        dnn.load(path)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("dense_ftanh", 'Width="12"', 'Width="2000000000"', "parameters; the limit"),
        (
            "dense_ftanh",
            'Width="12" ActivationFunction="7">\n      <Weights Rows="12"',
            'Width="9000000" ActivationFunction="7"><Weights Rows="9000000"',
            "too few numbers",
        ),
        ("dense_ftanh", 'NVar="7"', 'NVar="2000000000"', "has 7 entries"),
        ("cnn_bnorm_pool", 'PaddingHeight="1"', 'PaddingHeight="9000000"', "values for one event; the limit"),
        ("cnn_bnorm_pool", 'PaddingHeight="1"', 'PaddingHeight="100000"', "layer 5.*is needed"),
        (
            "dense_gauss_transform",
            '<Variable VarIndex="0">',
            "<Variable/>" * 9000 + "<Variable>",
            "8192 cumulative",
        ),
        (
            "dense_ftanh",
            '<Transformations NTransformations="0"/>',
            f"<Transformations>{'<Transform/>' * 33}</Transformations>",
            "33 transforms",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_absurd_sizes_in_a_small_file(name, old, new, message, tmp_path):
    path = cases.weight_file(name, tmp_path, (old, new))
    with refused_cheaply(message):
        dnn.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Layout=" + "8," * 10**6, "characters; the limit"),
        ("Layout=" + "8," * 1001, "layers; the limit"),
        ("Layout=100000,100000", "parameters; the limit"),
        ("Layout=LSTM|100000|4|1", "parameters; the limit"),
        ("Layout=CONV|1|1|1|1|1|9999|9999", "values for one event; the limit"),
        ("Layout=9^9^9^9^9", "cannot compute"),
        ("Layout=" + "(" * 9999 + "N" + ")" * 9999, "characters; the limit"),
        ("Layout=" + "-" * 190 + "N", "cannot compute"),
        ("InputLayout=99999|99999|99999", "InputLayout holds"),
        ("TrainingStrategy=" + "BatchSize=1|" * 101, "100 phases"),
        ("x" * 99_999, "unknown option"),
    ],
    ids=lambda text: text[:30],
)
def test_absurd_strings(text, message):
    with refused_cheaply(message):
        Booking.parse(text).build(dnn.Pipeline(features=list("abcd"), task="binary"), 1, "reference")


def mutated(text, token, chance):
    """One to three of the pieces that `token` matches are replaced, dropped or repeated."""
    for _ in range(chance.randint(1, 3)):
        pieces = list(re.finditer(token, text)) or [re.match("", text)]
        piece, other = chance.choices(pieces, k=2)
        text = (
            text[: piece.start()]
            + chance.choice([chance.choice(JUNK), other[0], "", piece[0] * 2])
            + text[piece.end() :]
        )
    return text


def test_fuzzed_weight_files_are_read_or_refused(tmp_path):
    chance, path, opened = random.Random(0), tmp_path / "net.xml", 0
    tokens = [
        r'(?<==")[^"]*',
        r' \w+="[^"]*"',
        r"<[^<>]*/>",
        r"(?s)<([\w-]+)[^<>/]*>[^<]*</\1>",
        r"(?s)<(\w+Layer|Transform|Class|Ranges|Selection)\b.*?</\1>",
        r"\S+",
    ]
    for name in cases.NAMES * 8 * ROUNDS:
        text = re.sub("(?s)<Options>.*</Options>", "", cases.text(name))
        path.write_text(mutated(text, chance.choice(tokens), chance), "utf-8")
        with suppress(ValueError):
            net = dnn.load(path, "reference")
            assert net.pipeline.prepare(cases.arrays(name)["inputs"][:2]).size
            opened += 1
    assert 0 < opened < len(cases.NAMES) * 8 * ROUNDS


def test_fuzzed_strings_are_read_or_refused():
    chance, parsed = random.Random(0), 0
    for name in cases.NAMES * 40 * ROUNDS:
        with suppress(ValueError):
            booking = Booking.parse(mutated(cases.booking_string(name), r"[\w.]+|\W", chance))
            assert parse_layout(booking.layout, booking.input_shape or (12,), 1)
            parsed += 1
    assert 0 < parsed < len(cases.NAMES) * 40 * ROUNDS
