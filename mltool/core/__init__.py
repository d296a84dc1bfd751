"""The interfaces and small types that every layer shares."""
