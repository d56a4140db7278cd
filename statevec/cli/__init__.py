"""The click commands. Heavy imports happen inside the command that needs them."""
