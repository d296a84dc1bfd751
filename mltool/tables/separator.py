"""Detecting the delimiter of a text file."""

from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import filled_rows, number_columns, usual_width

# In a tie the first wins: commas also turn up in numbers and prose.
DELIMITERS = "\t;|,"


def find_delimiter(lines: list[str], quotes: bool) -> str:
    """The delimiter that puts the most lines in rows of one width. A space stands for any run of blanks."""

    def support(delimiter: str) -> float:
        rows = filled_rows(lines, delimiter, quotes)
        width = usual_width(rows)
        agreeing = [row for row in rows if len(row.cells) == width > 1]
        if not agreeing or (len(agreeing) == 1 and len(rows) > 2):
            return 0
        first = rows.index(agreeing[0])
        last = rows.index(agreeing[-1])
        # What a blank line sets apart below the table is a footer.
        ends = (index for index in range(last + 1, len(rows)) if rows[index].is_set_apart_from(rows[index - 1]))
        table = rows[first : next(ends, None)]
        fraction = len(agreeing) / len(table)
        if delimiter == " ":  # Prose has spaces too, so only a regular table with numbers counts.
            # Footnotes may follow its last number directly.
            table = rows[first : last + 1] if 2 * len(agreeing) > len(rows) else table
            while len(table) > 4 and not any(map(looks_numeric, table[-1].cells)):
                table.pop()
            regular = [row for row in table if len(row.cells) == width]
            is_table = len(regular) >= 0.9 * len(table) and len(number_columns(regular[1:], width)) > (first > 0)
        else:
            is_table = fraction >= 0.5 or first == 0 or all(len(row.cells) > 1 for row in table)
        # Lines, not rows: a wrong separator turns one row with line breaks in quotes into many.
        return is_table * (sum(row.last_line - row.first_line + 1 for row in agreeing) + 0.5 * (first == 0))

    text = "".join(lines)
    supports = {delimiter: support(delimiter) for delimiter in DELIMITERS if delimiter in text}
    best = max(supports, key=supports.__getitem__, default=",")
    # A lone tab may be one of the blanks in an aligned table.
    aligned = best == "\t" and all("  " in line for line in lines[-3:]) and lines[-1].count("\t") == 1
    if (aligned or not supports.get(best)) and support(" ") >= max(1, supports.get(best, 0)):
        return " "
    return best if supports.get(best) else ","
