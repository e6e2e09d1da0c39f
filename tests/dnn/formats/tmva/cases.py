"""Nets trained with ROOT 6.38 and 6.40, each with inputs and what TMVA::Reader returned for them.

The archive has NAME.xml, whose <Options> hold the booking string, and NAME.npz.
"""

import io
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

with tarfile.open(Path(__file__).with_name("cases.tar.xz")) as archive:
    _FILES = {member.name: archive.extractfile(member).read() for member in archive}

NAMES = [name.removesuffix(".xml") for name in _FILES if name.endswith(".xml")]
# The Reader sends the whole of an array's transform to its first element, which training did not.
READER_IS_WRONG = "arrays_normalised"
SOUND = [name for name in NAMES if name != READER_IS_WRONG]


def text(name):
    return _FILES[f"{name}.xml"].decode()


def weight_file(name, folder, *replacements):
    """Writes the case's file, with the first of each (old, new) replaced."""
    content = text(name)
    for old, new in replacements:
        assert old in content
        content = content.replace(old, new, 1)
    path = folder / f"{name}.xml"
    path.write_text(content)
    return path


def arrays(name):
    return dict(np.load(io.BytesIO(_FILES[f"{name}.npz"])))


def booking_string(name):
    options = ElementTree.fromstring(text(name)).findall("Options/Option[@modified='Yes']")
    return ":".join(f"{option.get('name')}={option.text}" for option in options)
