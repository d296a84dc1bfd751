"""Learners that answer from stored rows or prototypes near the new one."""
