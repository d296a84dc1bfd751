"""The `html` option: the terminal report as one page, with real plots. It needs the extra `report`."""
