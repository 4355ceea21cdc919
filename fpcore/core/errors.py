"""Errors and warnings for users. Programs compare their `code`, never their text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """A message about a lecture, with a stable `code`."""

    code: str
    cause: str
    remedy: str = ""  # for the command line; the review page substitutes its own by `code`
    is_warning: bool = True  # False for a message that is printed once and not stored

    @property
    def message(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class UnhemError(Exception):
    """Invalid input. A retry cannot succeed, so flows do not retry it."""

    def __init__(self, cause: str, remedy: str = "", code: str = "invalid_input") -> None:
        self.diagnostic = Diagnostic(code, cause, remedy)
        super().__init__(self.diagnostic.message)

    @property
    def code(self) -> str:
        return self.diagnostic.code


class UsageError(UnhemError):
    """The request is invalid, regardless of the recordings' content."""

    def __init__(self, cause: str, remedy: str = "", code: str = "invalid_usage") -> None:
        super().__init__(cause, remedy, code)


def describe_error(error: Exception, file_name: str) -> Diagnostic:
    """Return the diagnostic for `error`. The code of an unexpected error is its class name."""
    if isinstance(error, UnhemError):
        return error.diagnostic
    class_name = type(error).__name__
    detail = " ".join(str(error).split())
    return Diagnostic(class_name, f"{file_name} failed with {class_name}: {detail}")
