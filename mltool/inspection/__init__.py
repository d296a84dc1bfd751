"""What data and models are like: feature importance, partial dependence, SHAP values, drift and leakage."""
