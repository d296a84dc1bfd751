"""Learners that find rows unlike the rest."""
