"""Arrays, parameters, threads, progress and files: what is not particular to SVMs."""
