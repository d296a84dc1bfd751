"""The ways to split a prediction into an effect of each column, from which `Model.explainer` picks."""
