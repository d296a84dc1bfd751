"""What a supervised model relies on, and why a row got its prediction."""
