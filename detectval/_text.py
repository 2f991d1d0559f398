"""Users' text, made safe to show."""

import re

# Control characters, line separators and direction overrides: a terminal would act on them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Users' text on one line, with control characters spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
