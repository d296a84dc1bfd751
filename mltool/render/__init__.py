"""Reports, messages and progress: the only code that prints."""
