"""The `forecast` job: reading time series from a table, backtesting, and forecasting with prediction intervals."""
