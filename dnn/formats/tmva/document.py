"""The XML under a weight file: parsed within limits, with checked attributes and lists of numbers."""

import math
import os
from collections.abc import Collection
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, TreeBuilder

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser
from numpy.typing import ArrayLike

MAX_FILE_BYTES = 1 << 29
MAX_TAG_BYTES = 1 << 20
MAX_ELEMENTS = 500_000
MAX_ATTRIBUTES = 2_000_000
MAX_DEPTH = 16
MAX_NUMBER_TEXT = 200  # characters for each number in a list, with the space around it

_CHUNK_BYTES = 1 << 16
_LARGEST = float(np.finfo(np.float32).max)


class _LimitedBuilder(TreeBuilder):
    """Refuses a foreign or absurd document as soon as that shows, before it is all in memory."""

    depth = elements = attributes = pending_bytes = 0

    def start(self, tag: Any, attributes: dict[Any, Any], /) -> Element:
        if not self.elements:
            _require_method_dl(tag, attributes.get("Method", ""))
        self.depth, self.elements, self.pending_bytes = self.depth + 1, self.elements + 1, 0
        self.attributes += len(attributes)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"elements are nested beyond the limit of {MAX_DEPTH} levels")
        if self.elements > MAX_ELEMENTS or self.attributes > MAX_ATTRIBUTES:
            raise ValueError(f"the file may have {MAX_ELEMENTS} elements and {MAX_ATTRIBUTES} attributes")
        return super().start(tag, attributes)

    def data(self, text: str, /) -> None:
        self.pending_bytes = 0
        super().data(text)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag)


def _require_method_dl(tag: str, method: str) -> None:
    if tag != "MethodSetup":
        raise ValueError(f"this is no TMVA weight file: it starts with <{tag:.40}>, not <MethodSetup>")
    if (kind := method.partition("::")[0]) != "DL":
        raise ValueError(f"it holds TMVA's method {kind[:40]!r}; only 'DL' (MethodDL) can be read")


def parse(path: str | os.PathLike[str]) -> Element:
    """The <MethodSetup> element of a MethodDL weight file."""
    if (size := os.path.getsize(path)) > MAX_FILE_BYTES:
        raise ValueError(f"the file has {size} bytes; the limit is {MAX_FILE_BYTES}")
    builder = _LimitedBuilder()
    parser = DefusedXMLParser(target=builder, forbid_dtd=True)
    try:
        with open(path, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                builder.pending_bytes += len(chunk)
                if builder.pending_bytes > MAX_TAG_BYTES:
                    raise ValueError(f"a tag or comment exceeds the limit of {MAX_TAG_BYTES} bytes")
                parser.feed(chunk)
    except DefusedXmlException:
        raise ValueError("XML entities and document types are not allowed; TMVA writes none") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"the file is not well-formed XML: {error}") from None
    try:
        return parser.close()
    except ParseError as error:
        raise ValueError(f"the file is {'truncated' if size else 'empty'}: {error}") from None


def child(parent: Element, tag: str) -> Element:
    """The last child of that name: where TMVA stores one for each class, its Reader uses the last."""
    if not (found := parent.findall(tag)):
        raise ValueError(f"<{parent.tag}> has no <{tag}>")
    return found[-1]


def children(parent: Element, count_attribute: str) -> list[Element]:
    if (declared := whole(parent, count_attribute, least=0)) != len(parent):
        raise ValueError(f"<{parent.tag}> has {len(parent)} entries, but {count_attribute} is {declared}")
    return list(parent)


def text(element: Element, name: str) -> str:
    if (value := element.get(name)) is None:
        raise ValueError(f"<{element.tag}> has no attribute {name}")
    return value


def code(element: Element, name: str, known: Collection[str]) -> str:
    if (value := text(element, name)) not in known:
        raise ValueError(f"unknown {name} code {value[:40]!r}; TMVA has {', '.join(known)}")
    return value


def flag(element: Element, name: str) -> bool:
    """False where the attribute is absent, as it is from files older than the option."""
    return name in element.attrib and code(element, name, ("0", "1")) == "1"


def real(element: Element, name: str) -> float:
    return float(_numbers(text(element, name), (1,), f"{name} of <{element.tag}>")[0])


def whole(element: Element, name: str, least: int = 1) -> int:
    value = real(element, name)
    if not (value.is_integer() and least <= value < 2**31):
        raise ValueError(f"{name} of <{element.tag}> must be a whole number from {least} on, not {value:g}")
    return int(value)


def numbers(element: Element, *shape: int) -> np.ndarray:
    return _numbers(element.text or "", shape, f"<{element.tag}>")


def matrix(parent: Element, tag: str, rows: int, columns: int) -> np.ndarray:
    element = child(parent, tag)
    declared = whole(element, "Rows"), whole(element, "Columns")
    if declared != (rows, columns):
        raise ValueError(f"<{tag}> is {declared[0]} x {declared[1]} where {rows} x {columns} is needed")
    return numbers(element, rows, columns)


def _numbers(listing: str, shape: tuple[int, ...], what: str) -> np.ndarray:
    if len(listing := listing.strip()) > MAX_NUMBER_TEXT * (needed := math.prod(shape)):
        raise ValueError(f"{what} has too many numbers: {len(listing)} characters for {needed}")
    try:
        values = np.fromstring(listing, sep=" ")
    except ValueError:
        raise ValueError(f"{what} holds text that is not a number") from None
    if values.size != needed:
        amount = "few" if values.size < needed else "many"
        raise ValueError(f"{what} has too {amount} numbers: {values.size} instead of {needed}")
    _require_finite(values, what)
    return values.reshape(shape)


def _require_finite(values: np.ndarray, what: str) -> None:
    if not (np.abs(values) <= _LARGEST).all():
        raise ValueError(f"{what} holds NaN, infinity or a number too large for float32")


def add(parent: Element, tag: str, values: ArrayLike | None = None, /, **attributes: object) -> Element:
    """A new child, with as many digits for each of `values` as bring back its bits."""
    element = SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    if values is not None:
        array = np.ravel(values)
        _require_finite(array, f"<{tag}>")
        form = "%.9g " if array.dtype == np.float32 else "%.17g "
        element.text = form * array.size % tuple(array.tolist())
    return element


def add_matrix(parent: Element, tag: str, values: np.ndarray) -> None:
    add(parent, tag, values, Rows=len(values), Columns=values.size // len(values))
