"""What the user docs have shown stays: names, signatures, flags and JSON keys."""

import pytest

from tests.support.interface import current_facts, documented, read_pinned


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return current_facts(tmp_path_factory.mktemp("interface"))


def lacking(facts, wanted):
    gaps = {subject: sorted(own - facts.get(subject, set())) for subject, own in wanted.items()}
    return {subject: gap for subject, gap in gaps.items() if gap}


def test_nothing_pinned_is_gone(current):
    assert not lacking(current, read_pinned())


def test_all_that_is_documented_is_pinned(current):
    unpinned = lacking(read_pinned(), documented(current))
    assert not unpinned, "to keep these for good: python -m tests.support.interface"
