"""Puts finished reports on GitHub: one comment on a pull request, and one tracking issue."""
