"""One function for each command: an options struct in, a typed result out."""
