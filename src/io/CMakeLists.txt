# The file readers and writers.
