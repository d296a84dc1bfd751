"""What a job runs on: its seed, threads, memory cap, spilling and progress."""
