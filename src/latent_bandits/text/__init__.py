"""The sentences for users about their logs, plans, experiments and studies, made from plain data."""
