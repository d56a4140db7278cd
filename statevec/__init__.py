"""What each fine-tuning dataset does to a language model, and which datasets interfere."""
