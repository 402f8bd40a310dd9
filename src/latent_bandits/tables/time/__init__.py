"""Calendars, clocks, and the order of a log's rows."""
