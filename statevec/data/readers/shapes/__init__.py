"""A reader for each shape of row: texts, conversations, questions, tagged words and preference pairs."""
