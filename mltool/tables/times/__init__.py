"""A time column as a regular time series: its calendar, its frequency, and how to format future times."""
