"""This machine: files, caches, processes, git and package indexes. Any stage may use it."""
