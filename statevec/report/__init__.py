"""Text formats, figures, the HTML report and dataset cards."""
