"""Time series forecasters: the history of some series in, point forecasts with prediction intervals out."""
