"""What went wrong in one trial or cell, as a line for a table."""

from hogzoo.errors import HogzooError


def describe_failure(error: BaseException) -> str:
    kind = "" if isinstance(error, HogzooError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split())[:400]}".removesuffix(": ")
