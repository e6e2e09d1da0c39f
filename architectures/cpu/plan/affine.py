"""Arguments that depend on which rows a thread is working on."""

from dataclasses import dataclass
from typing import Union

Number = Union[int, "Affine"]


@dataclass(frozen=True, slots=True)
class Affine:
    """A constant plus multiples of the replay loop's variables, as (variable, factor) pairs."""

    constant: int
    terms: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, variable: int) -> "Affine":
        return cls(0, ((int(variable), 1),))

    def __add__(self, other: Number) -> "Affine":
        if isinstance(other, Affine):
            return Affine(self.constant + other.constant, self.terms + other.terms)
        return Affine(self.constant + other, self.terms)

    def __mul__(self, factor: int) -> "Affine":
        return Affine(self.constant * factor, tuple((variable, f * factor) for variable, f in self.terms))

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True, slots=True)
class Address:
    """A place in memory; adding to it counts in elements."""

    byte: Number
    itemsize: int

    def __add__(self, elements: Number) -> "Address":
        return Address(self.byte + elements * self.itemsize, self.itemsize)
