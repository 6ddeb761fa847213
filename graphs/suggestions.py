"""What to tell someone who has misspelt a name."""

import difflib
from collections.abc import Collection
from itertools import islice

_LISTED = 12
_LONGEST = 100  # characters that are compared, which takes quadratic time


def suggestion(name: object, known: Collection[str]) -> str:
    """The closest known name as a question, or else a list of them."""
    folded = {each[:_LONGEST].casefold(): each for each in known}
    if close := difflib.get_close_matches(str(name)[:_LONGEST].casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    return f"choose from {', '.join(islice(known, _LISTED))}{', ...' * (len(known) > _LISTED)}"
