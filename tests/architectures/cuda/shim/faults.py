"""What the shim raises."""


class DeviceFault(AssertionError):
    """Something that a GPU would refuse, or answer with a wrong result."""


def require(condition, problem):
    if not condition:
        raise DeviceFault(problem)
