"""A function per job: tables and options in, a typed result out."""
