"""Remembers nightly runs, to say how old a finding is and what brought it."""
