"""Choosing among names, with a suggestion for a misspelt one."""

from collections.abc import Collection
from difflib import get_close_matches


def choose(what: str, name: str, known: Collection[str]) -> str:
    """`name` if it is known, otherwise a ValueError that suggests the nearest known name."""
    if name in known:
        return name
    by_lower_case = {option.lower(): option for option in known}
    nearest = get_close_matches(str(name).lower()[:100], by_lower_case, n=1)
    hint = f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"choose from {', '.join(known)}"
    raise ValueError(f"unknown {what} {name!r}; {hint}")
