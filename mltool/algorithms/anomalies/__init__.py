"""Anomaly detection: learners that find rows unlike the rest."""
