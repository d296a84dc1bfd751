"""The ways to compute SHAP values, each column's part in a prediction, from which `FittedModel.explainer` picks.

TreeSHAP is beside the trees, in trees/tree_shap.py.
"""
