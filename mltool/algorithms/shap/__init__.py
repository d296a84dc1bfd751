"""The ways to compute SHAP values, each column's part in a prediction, from which `Model.explainer` picks."""
