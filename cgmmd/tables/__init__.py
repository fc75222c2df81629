r"""Tables: from users' files and data frames to numbers, and from draws to a file."""
