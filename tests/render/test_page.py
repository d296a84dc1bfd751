import io

from mltool.render.page import Page


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_table_wider_than_the_terminal_keeps_every_digit(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    page = Page(stream := Terminal())
    row = ("reconstruction_error", 6.462e-31, "5.944e-31 to 6.995e-31", 123_456_789, "distances distorted")
    page.table(["metric", "model", "95% interval", "baseline", "meaning"], [row])
    page.show()
    for whole in "reconstruction_error", "6.462e-31", "5.944e-31", "6.995e-31", "123,456,789":
        assert whole in stream.getvalue()
