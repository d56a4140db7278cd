"""What surrounds a user's own trainer: the model that it is given, and checking and scoring what it saves."""
