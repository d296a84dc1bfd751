"""The usual spellings of a missing value."""

# In lower case. Among text only these are missing: `NA` is Namibia, `None` a real answer, and `-` may be a grade.
MISSING_TEXT = (
    "", "?", "n/a", "null", "(null)", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!",
)  # fmt: skip
# Among numbers and dates, these are too.
MISSING_NUMBER = (
    *MISSING_TEXT,
    "na",
    "n.a.",
    "nan",
    "nat",
    "none",
    "nil",
    "missing",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "..",
    "...",
    "\u2026",
    ":",
)
# Some of those as programs write them, for the parser to know while it reads floats.
COMMON_MISSING_NUMBER = ("NA", "N/A", "n/a", "NULL", "null", "None", "#N/A", "?", "\\N")
