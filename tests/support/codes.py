"""Naming the warnings that a test expects, by their codes."""

from contextlib import contextmanager

from detectval.errors import Notice, collecting, record


@contextmanager
def may_warn(*codes):
    """Let warnings with these codes pass. Any other fails the test. Also serves as a decorator."""
    with collecting(lambda entry: None) as log:
        yield
    record(*(each for each in log.entries if isinstance(each, Notice) and each.code not in codes))
