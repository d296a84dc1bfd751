"""`policy`: learn what to do from rewards and penalties, in a maze or from a log."""
