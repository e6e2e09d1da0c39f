"""ROOT's TMVA: MethodDL's weight files, layout strings and booking strings."""

from .booking import Booking
from .layout import parse_layout
from .reader import read
from .writer import write

__all__ = ["Booking", "parse_layout", "read", "write"]
