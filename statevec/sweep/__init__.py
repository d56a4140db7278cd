"""Tune trials and probe tasks. Nothing else imports Ray."""
